"""Registers the built-in rules, and the zero-shot datasets and trainers."""

from ctx_core.hooks import Factory, hookimpl, lazy


@hookimpl
def ctx_rules() -> dict[str, Factory]:
    return {
        "attribute": lazy("ctx_logic.rules.attribute:AttributeRule", "An image shows the attributes of its class"),
        "hypernym": lazy("ctx_logic.rules.hypernym:HypernymRule", "An image belongs to the groups above its class"),
    }


@hookimpl
def ctx_datasets() -> dict[str, Factory]:
    return {
        "awa2": lazy("ctx_logic.readers.benchmarks:AwA2", "Animals with Attributes 2"),
        "cub": lazy("ctx_logic.readers.benchmarks:CUB", "Caltech-UCSD Birds-200-2011"),
        "xlsa17": lazy(
            "ctx_logic.readers.benchmarks:XLSA17", "ResNet-101 features and splits of AwA2, CUB, SUN or aPY"
        ),
    }


@hookimpl
def ctx_trainers() -> dict[str, Factory]:
    module = "ctx_logic.zeroshot.trainers"
    return {
        "csnl": lazy(f"{module}:CsnlTrainer", "Zero-shot: an embedding that obeys logic rules"),
        "eszsl": lazy(f"{module}:EszslTrainer", "Zero-shot: two ridge solves"),
        "qfsl": lazy(f"{module}:QfslTrainer", "Zero-shot: the embedding, with a bias loss on unlabelled images"),
        "vse": lazy(f"{module}:VseTrainer", "Zero-shot: the embedding alone"),
    }
