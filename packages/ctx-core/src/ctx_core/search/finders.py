"""Three ways to find one class: in a library as context, in the context of an earlier one, or without any."""

from abc import ABC, abstractmethod

from torch import Tensor

from ctx_core.classifiers.auto.words import WordSpace
from ctx_core.regions import Regions
from ctx_core.search.alone import Alone, fit_alone
from ctx_core.search.calibration import calibrate, signs
from ctx_core.search.cluster import fit_cluster
from ctx_core.search.context import Context, Graph, Placed
from ctx_core.search.curve import Curve
from ctx_core.search.query import Query
from ctx_core.search.ranker import Fit, Ranker, fit_ranker

SATURATED = 0.7  # a library is no context if more than this share of it looks positive,
COMMON, CLEAR = 0.4, 2.5  # or this share, where given negatives lie this many standard deviations from the positives
GENERIC_REACH = 2.3  # with no negatives, its mean must also read this far above the background
SLACK = 0.4  # in standard deviations, for the luck of a few held-out positives
TRUST = 0.5  # without a context, the classifier's share of the logit
UNCHECKED = "Nothing could be checked, so this is a guess: a few examples make it firmer."
NO_RIVALS = "There was little else to compare with, so look-alikes may match too: a few negatives prevent that."


class Finder(ABC):
    """Scores images for one class, and says what the scores mean."""

    graph: Graph | None  # where images must be placed
    threshold = 0.4  # of a default match: from here a lone image is likelier as a positive than as a negative
    caveat = ""

    @abstractmethod
    def __call__(self, images: Placed, opinions: Tensor | None) -> Tensor:
        """Scores [N], with the classifier's logits [N] if there is one. Images do not affect each other."""

    def prior(self) -> Curve:
        """Before any image is seen."""
        return Curve.identity()

    def calibrate(self, scores: Tensor) -> Curve:
        """For the library that has these scores [N]."""
        return self.prior().refit(scores)

    def best_region(self, regions: Regions) -> Tensor | None:
        """[N] indices, or None where regions played no part."""
        return None

    def remembered(self, curve: Curve) -> "Remembered | None":
        """What is worth keeping of a library whose curve this was."""
        return None


class Unaided(Finder):
    """Its scores are logits at even odds."""

    def __init__(self, alone: Alone, query: Query) -> None:
        self.alone, self.graph = alone, None
        self.trust = 1.0 if query.opinions and query.opinions.decisive else TRUST
        self.caveat = NO_RIVALS if query.positive.all() else ""

    def __call__(self, images: Placed, opinions: Tensor | None) -> Tensor:
        logits = self.alone.logits(self.alone.read(images.unit))
        return logits if opinions is None else logits.lerp(opinions, self.trust)


class _Ranked(Finder):
    graph: Graph

    def __init__(self, ranker: Ranker, graph: Graph) -> None:
        self.ranker, self.graph = ranker, graph

    def __call__(self, images: Placed, opinions: Tensor | None) -> Tensor:
        return self.ranker(images, opinions)

    def best_region(self, regions: Regions) -> Tensor | None:
        direction = self.ranker.weights @ self.ranker.regional
        return regions.read(direction[None])[..., 0].argmax(1) if direction.any() else None

    def remembered(self, curve: Curve) -> "Remembered":
        return Remembered(self.ranker, self.graph, curve)


class Remembered(_Ranked):
    """What an earlier library taught."""

    def __init__(self, ranker: Ranker, graph: Graph, curve: Curve) -> None:
        super().__init__(ranker, graph)
        self.curve = curve

    def prior(self) -> Curve:
        return self.curve


class InContext(_Ranked):
    """Against the library that is searched."""

    threshold = 1 / 3

    def __init__(self, fit: Fit, graph: Graph, clarity: float) -> None:
        super().__init__(fit.ranker, graph)
        self.fit, self.clarity = fit, clarity
        self.caveat = "" if fit.held_out.fair.any() or fit.held_out.asked.any() else UNCHECKED

    def calibrate(self, scores: Tensor) -> Curve:
        cluster = fit_cluster(scores, self.fit.held_out)
        return calibrate(cluster, signs(cluster, self.fit.neighbourliness, self.clarity), self.fit.held_out)


def fit_finder(query: Query, words: WordSpace | None, context: Context | None, earlier: Remembered | None) -> Finder:
    """In the context, unless there is none or the class fills it."""
    alone = fit_alone(query, words)
    untested = query.opinions and query.opinions.decisive and query.opinions.held_out is None
    if context and not untested:
        fit = fit_ranker(query, context, words)
        if not _saturated(query, alone, fit, context, words):
            return InContext(fit, context.graph, alone.clarity)
    return earlier or Unaided(alone, query)


def _saturated(query: Query, alone: Alone, fit: Fit, context: Context, words: WordSpace | None) -> bool:
    """Whether the library is mostly the class, so that it cannot stand for everything else."""
    if query.n_positives == 1:  # one example cannot tell its class from its surroundings
        if query.text is None or words is None:
            return False
        alone = fit_alone(query.words_only(), words)
    readings = alone.read(context.sample.unit)
    if query.positive.all() and readings.mean() < alone.low + GENERIC_REACH:
        return False  # a faint class resembles any library
    share = Curve.identity().refit(alone.logits(readings)).prevalence
    positives = fit.held_out.scores[fit.held_out.positive]
    if len(positives) and positives.mean() > ((1 - share) / share) ** 0.5 + SLACK:
        return False  # so large a share could not score so far above the library's mean
    trusted = (~query.positive & ~query.asked).sum() >= 4 and alone.clarity > CLEAR
    return share > (COMMON if trusted else SATURATED)
