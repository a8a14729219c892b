"""Backbones and runs, by name. Each may be made of the other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.classifiers.base import Classifier
from ctx_core.datasets.base import Dataset, Embedded, ReadOptions
from ctx_core.datasets.recognition import read_dataset
from ctx_core.errors import CtxError
from ctx_core.registry import plugins
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import image_keys, key_digest
from ctx_core.storage.files import reading
from ctx_core.storage.runs import RunFolder, is_run
from ctx_core.storage.store import FeatureStore

_objects: dict[str, Backbone] = {}  # those that were passed in, so that their names work for the rest of the process


@dataclass
class Model:
    """A loaded run. It has whichever of these parts its trainer trained."""

    backbone: Backbone | None  # makes the features that the rest reads; None if they came from the user's file
    classifier: Classifier | None = None  # few-shot; it is given raw features
    labeller: Any = None  # of fixed classes: a `Predictor`, or anything with `classes` that gives probabilities [N, C]


class Run(RunFolder):
    """A run's folder, as its trainer sees it."""

    given: Dataset | None = None  # its data, if that came from memory

    def frozen_backbone(self, name: str | None, fingerprint: str | None) -> Backbone | None:
        """The backbone that this run was trained on top of, provided that its weights are still the same."""
        backbone = load_backbone(name) if name else None
        check_fingerprint(str(self.path), BackboneId(name, fingerprint), BackboneId.of(backbone))
        return backbone

    def _given(self) -> set[bytes]:
        """Every image outside the test splits, or all if there is nothing else to train on."""
        if not (data := self.given or self.recipe.get("data")):
            return set()
        try:
            dataset = read_dataset(data, ReadOptions(**self.recipe["options"]))
        except CtxError:  # it is gone, or in a format that only the trainer reads
            return set()
        if (rest := dataset.without_test()).images:
            dataset = rest
        if isinstance(dataset, Embedded):
            return set(dataset.digests)
        with FeatureStore() as store:
            return {key_digest(key) for key in image_keys(dataset.images, store) if isinstance(key, bytes)}


def load_run(path: str | Path, *, device: str = "auto", precision: str = "auto") -> Model:
    """The model of a finished run, as its trainer loads it."""
    run, runtime = Run.open(path), Runtime.choose(device, precision)
    trainer = plugins().create("trainer", run.recipe["trainer"])
    with reading(run.path, "run"):
        return trainer.load(run, runtime)


def load_backbone(name: str | Path | Backbone) -> Backbone:
    """A backbone by its registered name, or the encoder of a trained run. An object is named after its class."""
    if isinstance(name, Backbone):
        name.name = name.name or type(name).__name__
        if not (plugins().has("backbone", name.name) or is_run(name.name)):
            _objects[name.name] = name
        return name
    if str(name) not in plugins().names("backbone") and Path(name).is_dir():
        if (backbone := load_run(name).backbone) is None:
            raise CtxError(f"The run {name} was trained on a feature file and has no encoder. Name a backbone.")
        return backbone
    created: Backbone = _objects.get(str(name)) or plugins().create("backbone", str(name))
    created.name = created.name or str(name)
    return created
