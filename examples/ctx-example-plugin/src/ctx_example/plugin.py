"""The entry point. `lazy` keeps torch out of `ctx plugins` and `ctx --help`."""

from ctx_core.hooks import Factory, hookimpl, lazy


@hookimpl
def ctx_backbones() -> dict[str, Factory]:
    return {"edges": lazy("ctx_example.edges:Edges", "Edge strength on an 8 x 8 grid")}


@hookimpl
def ctx_classifiers() -> dict[str, Factory]:
    return {"nearest": lazy("ctx_example.nearest:create", "Distance to each side's nearest support")}


@hookimpl
def ctx_rules() -> dict[str, Factory]:
    return {"some_class": lazy("ctx_example.some_class:SomeClass", "Every image is of some class")}


@hookimpl
def ctx_datasets() -> dict[str, Factory]:
    return {"prefixed": lazy("ctx_example.prefixed:Prefixed", "One folder of images named CLASS__anything")}


@hookimpl
def ctx_trainers() -> dict[str, Factory]:
    return {"probe": lazy("ctx_example.probe:ProbeTrainer", "A linear classifier of fixed classes")}
