"""Turns the names of classifiers and runs into things to evaluate."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ctx_core.backbones import Backbone, load_backbone
from ctx_core.classifiers import Classifier
from ctx_core.errors import CtxError, unknown_name
from ctx_core.registry import plugins
from ctx_core.runtime import Runtime
from ctx_core.training.api import load_run
from ctx_core.training.runs import Run, is_run

RAW = ("none",)  # a trained classifier expects features as its trainer saw them


@dataclass
class Entrant:
    name: str
    classifier: Classifier | None = None  # None for a plugin's, which is created once the backbone is known
    run: Run | None = None
    backbone: Backbone | None = None  # a run's own
    norms: Sequence[str] = ("support",)  # what it gets unless others are asked for

    @classmethod
    def of(cls, choice: str | Path | Classifier, runtime: Runtime) -> "Entrant":
        if callable(choice):
            return cls(getattr(choice, "__name__", type(choice).__name__), choice)
        if str(choice) in plugins().names("classifier"):
            return cls(str(choice))
        if not Path(choice).exists():
            raise unknown_name("classifier or run", str(choice), plugins().names("classifier"))
        model = load_run(choice, device=str(runtime.device), precision=runtime.precision)
        if model.classifier is None:
            raise CtxError(f"{choice} holds no few-shot classifier. Use it with --backbone or `ctx predict`.")
        return cls(str(choice), model.classifier, Run.open(choice), model.backbone, RAW)

    def create(self, backbone: Backbone | None) -> Classifier:
        return plugins().create("classifier", self.name, backbone) if self.classifier is None else self.classifier

    def check_backbone(self, name: str | None, fingerprint: str | None) -> None:
        if self.backbone and fingerprint and self.backbone.fingerprint() != fingerprint:
            raise CtxError(f"{self.name} was trained on {self.backbone.name}, not {name}. Use that backbone with it.")

    @property
    def recipe_without_seed(self) -> str | None:
        if not (self.run and isinstance(settings := self.run.recipe.get("settings"), dict)):
            return None
        return json.dumps(self.run.recipe | {"settings": settings | {"seed": None}}, sort_keys=True)


def named_apart(entrants: list[Entrant]) -> list[Entrant]:
    """Numbers the functions and objects whose name is taken: `Probe`, `Probe 2`. Plugins and runs keep theirs."""
    taken = {entrant.name for entrant in entrants if entrant.run or entrant.classifier is None}
    for entrant in entrants:
        if not (entrant.run or entrant.classifier is None):
            numbered = (f"{entrant.name} {number}" for number in itertools.count(2))
            entrant.name = next(name for name in itertools.chain([entrant.name], numbered) if name not in taken)
            taken.add(entrant.name)
    return entrants


def used_images(entrants: Sequence[Entrant], backbone: str | None) -> set[bytes]:
    """What any of the runs involved, as classifier or as backbone, has trained on."""
    backbones = [backbone, *(entrant.backbone.name for entrant in entrants if entrant.backbone)]
    runs = [entrant.run for entrant in entrants if entrant.run]
    runs += [Run.open(name) for name in backbones if name and is_run(name)]
    return set().union(*(run.used() for run in runs))


class BackboneOnDemand:
    """A feature file names its backbone, which may not be installed. Only classifiers that use it should need it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __getattr__(self, attribute: str) -> object:
        if "_loaded" not in vars(self):
            self._loaded = load_backbone(self.name)
        return getattr(self._loaded, attribute)
