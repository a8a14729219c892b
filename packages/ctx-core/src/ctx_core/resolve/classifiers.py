"""Classifiers from names, runs and objects, and the backbone that they share."""

import inspect
import itertools
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import DEFAULT_BACKBONE, Backbone, BackboneId
from ctx_core.classifiers.base import BaseClassifier, Classifier, with_defaults
from ctx_core.errors import CtxError, unknown_name
from ctx_core.predictors import Predictor
from ctx_core.registry import plugins
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.resolve.models import load_backbone, load_run
from ctx_core.resolve.predictors import RunPredictor
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import file_fingerprint
from ctx_core.storage.runs import MODEL, is_run

Choice = str | Path | Classifier
DEFAULT_CLASSIFIER = "auto"
log = logging.getLogger(__name__)


def load_classifiers(
    choices: Iterable[Choice],
    runtime: Runtime,
    backbone: str | Path | Backbone | None = None,
    made_by: BackboneId | None = None,
) -> tuple[list[BaseClassifier], Backbone | None]:
    """The classifiers, each with a name of its own, and the backbone of those that are no run.

    That is `backbone`, or the one that the features were `made_by` if they exist, or a run's, or the default.
    """
    distinct = {id(choice) if callable(choice) else str(choice): choice for choice in choices}
    shared = load_backbone(backbone) if backbone else None
    runs = {
        key: _of_run(key, runtime) for key in distinct if isinstance(key, str) and not plugins().has("classifier", key)
    }
    for name, run in runs.items():
        if not (run.backbone or shared or made_by):
            raise CtxError(f"{name} does not know which encoder made its features. Name it with `backbone`.")
        check_fingerprint(name, BackboneId.of(run.backbone), made_by or BackboneId.of(shared))
    if shared is None:
        own = next((run.backbone for run in runs.values()), None)
        shared = _installed(made_by.name) if made_by else own or load_backbone(DEFAULT_BACKBONE)

    classifiers, taken = [], {key for key in distinct if isinstance(key, str)}
    for key, choice in distinct.items():
        if callable(choice):
            classifier = with_defaults(choice)
            classifier.name = _unused(choice.__name__ if inspect.isroutine(choice) else type(choice).__name__, taken)
        else:
            name = _suited(shared, taken) if key == DEFAULT_CLASSIFIER else str(key)
            classifier = runs.get(name) or with_defaults(plugins().create("classifier", name, shared))
            classifier.name = name
        classifier.backbone = classifier.backbone or shared
        classifiers.append(classifier)
    return classifiers, shared


class StoredClassifier(NamedTuple):
    """How a concept records its classifier."""

    name: str  # finds it again from any folder
    fingerprint: str | None = None  # of a run's weights
    norm: str = "support"
    hints: Sequence[str] = ()

    @classmethod
    def of(cls, classifier: BaseClassifier) -> Self:
        run, stored = classifier.run, cls(classifier.name, None, classifier.default_norm, list(classifier.hints))
        fingerprint = file_fingerprint(run / MODEL) if run and (run / MODEL).exists() else None
        return stored._replace(name=str(run.resolve()), fingerprint=fingerprint) if run else stored

    def check_findable(self) -> None:
        if not (plugins().has("classifier", self.name) or is_run(self.name)):
            raise CtxError(f"No file can refer to the classifier {self.name}. Register it as a plugin, and name that.")

    def load(self, backbone: Backbone | None, runtime: Runtime) -> BaseClassifier:
        [classifier], _ = load_classifiers([self.name], runtime, backbone, BackboneId())
        if self.of(classifier).fingerprint != self.fingerprint:
            raise CtxError(f"{self.name} has changed since the concept was learned with it. Learn it again.")
        classifier.default_norm, classifier.hints = self.norm, self.hints
        return classifier


class _ThroughClasses(BaseClassifier):
    """A predictor of fixed classes as a classifier: log P(a query shares a positive's class) - log P(a negative's)."""

    norm = "none"

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor:
        support = support.where(labels[..., None] >= 0, 0)
        known, asked = (self.predictor(part.flatten(0, 1)).unflatten(0, part.shape[:2]) for part in (support, query))
        sides = F.normalize(torch.stack([labels == 0, labels == 1], 1).float(), p=1, dim=2) @ known  # [B, 2, C]
        return (asked @ sides.mT).clamp_min(1e-30).log().diff()[..., 0]


def _of_run(path: str, runtime: Runtime) -> BaseClassifier:
    """Every run can classify: by its own classifier, through its classes, or by the default on its encoder."""
    if not os.path.exists(path):
        raise unknown_name("classifier or run", path, plugins().names("classifier"))
    model = load_run(path, device=str(runtime.device), precision=runtime.precision)
    if model.classifier is not None:
        classifier = with_defaults(model.classifier)
    elif model.labeller is not None:
        classifier = _ThroughClasses(RunPredictor(path, model))
    else:
        log.info("%s holds only an encoder, so its features go to %s.", path, DEFAULT_CLASSIFIER)
        classifier = with_defaults(plugins().create("classifier", DEFAULT_CLASSIFIER, model.backbone))
    classifier.backbone, classifier.run, classifier.default_norm = model.backbone, Path(path), "none"
    return classifier


def _suited(backbone: Backbone | None, named: set[str]) -> str:
    """What the default stands for: the backbone's own classifier, unless the two are being compared."""
    own = backbone.classifier if backbone else None
    return own if own and own not in named else DEFAULT_CLASSIFIER


def _installed(name: str | None) -> Backbone | None:
    try:
        return load_backbone(name) if name else None
    except CtxError as error:
        log.warning("The features' backbone is not here, so no classifier can use its words: %s", error)
        return None


def _unused(name: str, taken: set[str]) -> str:
    """`Probe`, then `Probe 2`."""
    numbered = (f"{name} {number}" for number in itertools.count(2))
    taken.add(chosen := next(each for each in itertools.chain([name], numbered) if each not in taken))
    return chosen
