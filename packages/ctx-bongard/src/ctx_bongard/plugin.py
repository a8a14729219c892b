"""Registers the encoders of drawings, rule induction, the benchmarks and the trainers."""

from ctx_core.hooks import Factory, hookimpl, lazy

RESNET, FIGURES = "ctx_bongard.models.resnet12", "ctx_bongard.models.figures:Figures"


@hookimpl
def ctx_backbones() -> dict[str, Factory]:
    return {
        "resnet12": lazy(f"{RESNET}:ResNet12Backbone", "SVM-Mimic's encoder of drawings, untrained"),
        "resnet12-narrow": lazy(f"{RESNET}:NarrowResNet12Backbone", "A narrow one at 128 px, untrained"),
        "figures": lazy(FIGURES, "Our encoder of drawings, one figure at a time, untrained"),
        "figures-light": lazy(FIGURES, "A smaller one for short runs, untrained", 48, 32),
        "figures-wide": lazy(FIGURES, "A larger one for long runs, untrained", 64, 96, 512),
        "geometry": lazy("ctx_bongard.induction.geometry:Geometry", "Named measurements of a drawing's objects"),
    }


@hookimpl
def ctx_classifiers() -> dict[str, Factory]:
    return {"rules": lazy("ctx_bongard.induction.rules.classifier:Rules", "Averages short rules over named features")}


@hookimpl
def ctx_datasets() -> dict[str, Factory]:
    return {
        "classic": lazy("ctx_bongard.datasets.classic:ClassicFolders", "Bongard-Classic, a folder a problem"),
        "classic-sheets": lazy("ctx_bongard.datasets.classic:ClassicSheets", "Bongard-Classic, a sheet a problem"),
        "hoi": lazy("ctx_bongard.datasets.hoi:BongardHOI", "Bongard-HOI"),
        "logo": lazy("ctx_bongard.datasets.logo:BongardLOGO", "Bongard-LOGO"),
        "openworld": lazy("ctx_bongard.datasets.openworld:BongardOpenWorld", "Bongard-OpenWorld"),
        "rwr": lazy("ctx_bongard.datasets.rwr:BongardRWR", "Bongard-RWR"),
    }


@hookimpl
def ctx_trainers() -> dict[str, Factory]:
    mimic = "ctx_bongard.trainers.methods:MimicTrainer"
    return {
        "contrastive": lazy("ctx_bongard.trainers.methods:ContrastiveTrainer", "An encoder, by the contrastive loss"),
        "pmf": lazy("ctx_bongard.trainers.methods:PMFTrainer", "Fine-tunes a pretrained encoder for prototypes"),
        "prototype_mimic": lazy(mimic, "A Transformer that predicts a privileged teacher's prototypes", "prototype"),
        "set_to_set": lazy(mimic, "The same Transformer, trained on the queries without a teacher", "set_to_set"),
        "svm_mimic": lazy(mimic, "A Transformer that predicts a privileged teacher's hyperplane", "svm"),
    }
