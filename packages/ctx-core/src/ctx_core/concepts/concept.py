"""A learned concept."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.classifiers.base import BaseClassifier, State
from ctx_core.concepts.calibration import PlattScaling
from ctx_core.concepts.examples import Examples
from ctx_core.concepts.familiarity import FURTHEST, distance_to_nearest
from ctx_core.concepts.files import KIND, read_concept, write_concept
from ctx_core.concepts.held_out import Assessment
from ctx_core.concepts.one_vs_rest import class_logits, class_scores, sides_of
from ctx_core.concepts.review import Review, describe
from ctx_core.concepts.searching import ConceptSearch, context_for
from ctx_core.predictors import NONE, SIDES, Predictor, Sample, Search
from ctx_core.regions import Features, RegionLayout
from ctx_core.registry import plugins
from ctx_core.resolve.classifiers import StoredClassifier
from ctx_core.resolve.predictors import find_backbones
from ctx_core.results import Report
from ctx_core.runtime import Runtime
from ctx_core.search.finders import Remembered
from ctx_core.storage.files import reading

log = logging.getLogger(__name__)


@dataclass(repr=False, eq=False)
class Concept(Predictor):
    """One yes-or-no concept, or several classes that exclude each other."""

    # What the user said.
    classes: list[str]  # SIDES, if it is binary
    binary: bool
    examples: Examples
    text: str | None
    word_features: Tensor | None  # [C, D] of the text, the hints or each class's name; zero for none
    made_by: BackboneId
    layout_key: str | None  # of the examples' regions
    classifier: StoredClassifier
    class_names: dict[str, list[str]] = field(default_factory=dict)  # words that may name each class, best first

    # What the classifier made of it, if every class has examples.
    held_out: Tensor | None = None  # [S, C] their held-out probabilities; their labels, where none could be held out
    state: State = field(default_factory=dict)
    calibration: PlattScaling = field(default_factory=PlattScaling)  # from its scores to logits
    ood_threshold: float = FURTHEST  # an image further than this from every example is unfamiliar
    assessment: Assessment | None = None

    remembered: dict[int, Remembered] = field(default_factory=dict)  # by class: the context of `learn`'s library
    review: Review | None = None  # only straight after `learn`
    loaded: BaseClassifier | None = None  # the classifier itself, once it is at hand, with the backbone

    def __post_init__(self) -> None:
        self.backbones, self.even_odds = [self.made_by], 0.0 if self.binary else None
        self.support, self.labels, self.digests = self.examples.features.vectors, *self.examples[1:3]
        self.reads_regions = self.layout_key is not None
        self.sought = [1] if self.binary else [label for label, name in enumerate(self.classes) if name != NONE]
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

    @property
    def is_plain(self) -> bool:
        """Whether its classifier says all that can be said of an image alone."""
        return self.held_out is not None and self.text is None and not self.remembered

    @property
    def encoder(self) -> Backbone | None:
        """The backbone itself, once the concept is prepared."""
        return self.loaded.backbone if self.loaded else None

    @property
    def layout(self) -> RegionLayout | None:
        """The backbone's regions, if they are those that the examples have."""
        layout = self.encoder.region_layout() if self.encoder else None
        return layout if layout and layout.key == self.layout_key else None

    def prepare(self, backbones: Sequence[Backbone | None], runtime: Runtime, name: str = "The concept") -> None:
        if self.assessment and not self.reliable and self.is_plain and not self.examples.asked.any():
            log.warning("%s is not reliable: its held-out accuracy was %.0f%%.", name, self.assessment.accuracy)
        if self.loaded is None or self.loaded.run:  # a run goes to this runtime's device
            self.loaded = self.classifier.load(backbones[0], runtime)

    def search(self, sample: Sample | None, runtime: Runtime) -> Search:
        self._load(runtime)
        if sample is None:
            return super().search(None, runtime) if self.is_plain else ConceptSearch(self, None, runtime, alone=True)
        return ConceptSearch(self, context_for(self, sample()[0], runtime), runtime)

    def log_probabilities(self, features: Tensor) -> Tensor:
        if self.is_plain:
            return self.classify(features)
        search = self.search(None, Runtime.choose(str(features.device)))
        scores = search([Features(features.float().cpu())], []).scores
        return search.judge(scores).log_probabilities(scores)[:, : len(self.classes)].float().to(features.device)

    def classify(self, features: Tensor) -> Tensor:
        """Its classifier's log-probabilities [N, C], with all classes equally common."""
        classifier = self.loaded or self._load(Runtime.choose(str(features.device)))
        return class_logits(self.calibration(class_scores(classifier, self.state, self.support, self._sides, features)))

    def out_of_distribution(self, features: Tensor) -> Tensor:
        if self.ood_threshold >= FURTHEST or not len(self.support):
            return super().out_of_distribution(features)
        return distance_to_nearest(features, self.support) > self.ood_threshold

    def with_examples(self, new: Examples) -> "Concept":
        """With more examples, at once: nothing is fitted until it searches, and it does without its classifier."""
        examples = self.examples.merged(new)
        return Concept(
            self.classes,
            self.binary,
            examples,
            self.text,
            self.word_features,
            self.made_by,
            None if examples.lack_regions else self.layout_key,
            self.classifier,
            class_names=self.class_names,
            loaded=self.loaded,
        )

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Replaces an older concept, and with `force` any other file."""
        write_concept(self, Path(path), force)

    def report(self) -> Report:
        """The verdict and the findings, as tables and a gallery."""
        return describe(self)

    def _load(self, runtime: Runtime) -> BaseClassifier:
        self.loaded = self.loaded or self.classifier.load(find_backbones(self.backbones)[0], runtime)
        return self.loaded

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
