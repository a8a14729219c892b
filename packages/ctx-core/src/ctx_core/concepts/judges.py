"""Whatever `predict` can apply to images: a concept, a folder of them, or a trained run."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.concepts.concept import SIDES, Concept
from ctx_core.concepts.familiarity import distance_to_nearest
from ctx_core.concepts.files import load_concept, load_concepts
from ctx_core.concepts.heads import Episodic, class_logits, classifier_of, head_sides, identity_of
from ctx_core.errors import CtxError
from ctx_core.evaluation.entrants import Entrant
from ctx_core.runtime import Runtime
from ctx_core.training.api import load_run
from ctx_core.training.runs import is_run

Features = Mapping[str | None, Tensor]  # [N, D] by the fingerprint of their backbone
Source = str | Path | Concept | Mapping[str, Concept]
log = logging.getLogger(__name__)


class Need(NamedTuple):
    """The features that a judge reads. A run trained on a user's feature file knows no backbone."""

    backbone: str | Backbone | None
    fingerprint: str | None
    width: int | None


class Verdicts(NamedTuple):
    """[N] each."""

    logit: Tensor  # of the probability that is reported
    label: Tensor  # an index into the judge's labels
    match: Tensor
    margin: Tensor  # how far the label is from changing


class Judge(ABC):
    labels: Sequence[str] = SIDES
    even_odds: float | None = None  # a yes-or-no judge's logit for an image about which nothing is known

    def __init__(self, concepts: Mapping[str, Concept]) -> None:
        self.concepts = list(concepts.values())
        self.needs = list(dict.fromkeys(Need(c.backbone, c.fingerprint, c.support.shape[1]) for c in self.concepts))
        for name, concept in concepts.items():
            if concept.trust and not concept.reliable:
                log.warning("%s is not reliable: its held-out accuracy was %.0f%%.", name, concept.trust.accuracy)

    def prepare(self, backbones: Mapping[str | None, Backbone | None], runtime: Runtime) -> None:
        """Loads the concepts' classifiers."""
        self._heads = {concept: _heads(concept, backbones[concept.fingerprint], runtime) for concept in self.concepts}

    def log_probabilities(self, concept: Concept, features: Features) -> Tensor:
        """[N, C] of one concept's classes."""
        return class_logits(concept.line(self._heads[concept](features[concept.fingerprint])))

    def unfamiliar(self, features: Features) -> Tensor:
        """[N]: unlike every example of every concept."""
        far = [distance_to_nearest(features[c.fingerprint], c.support) > c.reach for c in self.concepts]
        return torch.stack(far).all(0) if far else torch.zeros(len(next(iter(features.values()))), dtype=torch.bool)

    @abstractmethod
    def __call__(self, features: Features, shift: float) -> Verdicts:
        """`shift` is added to a yes-or-no logit."""


class OneConcept(Judge):
    def __init__(self, concept: Concept) -> None:
        super().__init__({"The concept": concept})
        self.labels, self.even_odds = concept.classes, 0.0 if concept.binary else None

    def __call__(self, features: Features, shift: float) -> Verdicts:
        logs = self.log_probabilities(self.concepts[0], features)
        return yes_or_no(logs[:, 1] - logs[:, 0] + shift) if self.concepts[0].binary else likeliest(logs)


class NamedConcepts(Judge):
    """Labels each image with the likeliest of several concepts, or with `none`."""

    def __init__(self, concepts: Mapping[str, Concept]) -> None:
        super().__init__(concepts)
        self.labels = ["none", *predicate_names(concepts)]

    def logits(self, features: Features) -> Tensor:
        """[N, names]"""
        odds = [log_odds(self.log_probabilities(concept, features))[:, concept.binary :] for concept in self.concepts]
        return torch.cat(odds, 1)

    def __call__(self, features: Features, shift: float) -> Verdicts:
        logit, index = self.logits(features).max(1)
        return Verdicts(logit, (index + 1) * (logit > 0), logit > 0, logit.abs())


class TrainedRun(Judge):
    def __init__(self, path: str | Path, runtime: Runtime) -> None:
        super().__init__({})
        model = load_run(path, device=str(runtime.device), precision=runtime.precision)
        if model.labeller is None:
            way_out = f"ctx learn --{'classifier' if model.classifier else 'backbone'} {path} --pos ... --neg ..."
            raise CtxError(f"{path} knows no classes of its own. Give it examples first: {way_out}")
        self.path, self.labeller, self.labels = path, model.labeller, list(model.labeller.classes)
        self.needs = [Need(model.backbone, model.backbone.fingerprint() if model.backbone else None, None)]

    def __call__(self, features: Features, shift: float) -> Verdicts:
        [matrix] = features.values()
        try:
            probabilities = self.labeller(matrix)
        except (RuntimeError, ValueError) as error:
            if self.needs[0].backbone:
                raise
            raise CtxError(
                f"{self.path} was not trained on features of {matrix.shape[1]} channels ({error})."
            ) from error
        if probabilities.shape != (len(matrix), len(self.labels)):
            raise CtxError(f"{self.path} gave shape {list(probabilities.shape)}, not one probability for each class.")
        return likeliest(probabilities.float().clamp_min(1e-30).log())


def judge_of(source: Source, runtime: Runtime) -> Judge:
    if isinstance(source, str | Path) and is_run(source):
        return TrainedRun(source, runtime)
    concepts = open_concepts(source)
    return OneConcept(concepts) if isinstance(concepts, Concept) else NamedConcepts(concepts)


def open_concepts(source: Source) -> Concept | Mapping[str, Concept]:
    if not isinstance(source, str | Path):
        return source
    return load_concepts(source) if Path(source).is_dir() else load_concept(source)


def predicate_names(concepts: Mapping[str, Concept]) -> list[str]:
    """A yes-or-no concept goes by its own name, and several classes go by theirs."""
    return [name for key, concept in concepts.items() for name in ([key] if concept.binary else concept.classes)]


def yes_or_no(logit: Tensor) -> Verdicts:
    return Verdicts(logit, (logit > 0).long(), logit > 0, logit.abs())


def likeliest(log_probabilities: Tensor) -> Verdicts:
    padded = torch.nn.functional.pad(log_probabilities, (0, 1), value=-100)  # there may be only one class
    top, index = padded.topk(2)
    rest = padded.scatter(1, index[:, :1], -math.inf).logsumexp(1)
    return Verdicts(top[:, 0] - rest, index[:, 0], torch.ones_like(rest, dtype=torch.bool), top[:, 0] - top[:, 1])


def log_odds(log_probabilities: Tensor) -> Tensor:
    """log(p / (1 - p)) for each of [N, C], exact even where p rounds to 1."""
    best = likeliest(log_probabilities)
    odds = log_probabilities - (-log_probabilities.exp()).log1p()
    return odds.scatter(1, best.label[:, None], best.logit[:, None])


def _heads(concept: Concept, backbone: Backbone | None, runtime: Runtime) -> Callable[[Tensor], Tensor]:
    if concept.boundaries:
        return concept.boundaries
    entrant = Entrant.of(concept.classifier, runtime)
    if identity_of(entrant)[1] != concept.classifier_fingerprint:
        raise CtxError(f"{concept.classifier} has changed since the concept was learned with it. Learn it again.")
    sides = head_sides(concept.labels, concept.binary)
    return Episodic(concept.support, sides, classifier_of(entrant, backbone), entrant.name)
