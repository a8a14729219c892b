"""A learned concept."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.classifiers.base import BaseClassifier, State
from ctx_core.concepts.calibration import PlattScaling
from ctx_core.concepts.familiarity import distance_to_nearest
from ctx_core.concepts.files import KIND, read_concept, write_concept
from ctx_core.concepts.held_out import Assessment
from ctx_core.concepts.one_vs_rest import class_logits, class_scores, sides_of
from ctx_core.concepts.review import Review, describe
from ctx_core.predictors import SIDES, Predictor
from ctx_core.registry import plugins
from ctx_core.resolve.classifiers import StoredClassifier
from ctx_core.resolve.predictors import find_backbones
from ctx_core.results import Report
from ctx_core.runtime import Runtime
from ctx_core.storage.files import reading

log = logging.getLogger(__name__)


@dataclass(repr=False, eq=False)
class Concept(Predictor):
    """One yes-or-no concept, or several classes that exclude each other."""

    classes: list[str]  # SIDES, if it is binary
    binary: bool
    made_by: BackboneId
    classifier: StoredClassifier
    support: Tensor  # [S, D] the examples' features
    labels: Tensor  # [S] indices into `classes`
    digests: list[bytes] = field()  # of the examples' content
    held_out: Tensor  # [S, C] the examples' held-out probabilities; their labels, where none could be held out
    state: State  # what the classifier fitted
    calibration: PlattScaling  # from its scores to logits
    ood_threshold: float  # an image further than this from every example is unfamiliar
    assessment: Assessment | None
    class_names: dict[str, list[str]]  # words that may name each class, best first
    review: Review | None = None  # only straight after `learn`
    loaded: BaseClassifier | None = None  # the classifier itself, once it is at hand

    def __post_init__(self) -> None:
        self.backbones, self.even_odds = [self.made_by], 0.0 if self.binary else None
        self._sides = sides_of(self.labels, self.binary)

    @property
    def backbone(self) -> str | None:
        """The name of the backbone whose features it reads."""
        return self.made_by.name

    @property
    def reliable(self) -> bool:
        """Whether the held-out accuracy is surely above chance, and high enough to be of use."""
        return bool(self.assessment and self.assessment.reliable)

    @property
    def held_out_accuracy(self) -> float | None:
        """Balanced, in percent. None if some class has too few examples to hold one out."""
        return self.assessment.accuracy if self.assessment else None

    @property
    def names(self) -> list[str]:
        """Likely names, best first; for several classes, the best for each. Empty if the backbone reads no text."""
        if self.binary:
            return self.class_names.get(SIDES[1], [])
        return [name for names in self.class_names.values() for name in names[:1]]

    def prepare(self, backbones: Sequence[Backbone | None], runtime: Runtime, name: str = "The concept") -> None:
        if self.assessment and not self.reliable:
            log.warning("%s is not reliable: its held-out accuracy was %.0f%%.", name, self.assessment.accuracy)
        if self.loaded is None or self.loaded.run:  # a run goes to this runtime's device
            self.loaded = self.classifier.load(backbones[0], runtime)

    def log_probabilities(self, features: Tensor) -> Tensor:
        if self.loaded is None:
            self.loaded = self.classifier.load(find_backbones(self.backbones)[0], Runtime.choose(str(features.device)))
        return class_logits(
            self.calibration(class_scores(self.loaded, self.state, self.support, self._sides, features))
        )

    def out_of_distribution(self, features: Tensor) -> Tensor:
        return distance_to_nearest(features, self.support) > self.ood_threshold

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Replaces an older concept, and with `force` any other file."""
        write_concept(self, Path(path), force)

    def report(self) -> Report:
        """The verdict and the findings, as tables and a gallery."""
        return describe(self)

    def __repr__(self) -> str:
        what = f"names={self.names}" if self.binary else f"classes={self.classes}"
        return f"Concept({what}, examples={len(self.labels)}, reliable={self.reliable}, backbone={self.backbone!r})"


def load_concept(path: str | Path) -> Concept:
    """Reads and checks a concept file. It loads no backbone and runs nothing from the file."""
    with reading(Path(path), KIND):
        concept = Concept(**read_concept(Path(path)))
        if concept.state and plugins().has("classifier", concept.classifier.name):  # only it can check its state
            classifier = concept.classifier.load(None, Runtime.choose("cpu"))
            classifier.score(concept.state, concept.support, concept._sides, concept.support[:1])
        return concept
