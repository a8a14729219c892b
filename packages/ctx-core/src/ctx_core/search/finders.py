"""Three ways to find one class: in a library as context, in the context of an earlier one, or without any."""

import math
from abc import ABC, abstractmethod

from torch import Tensor

from ctx_core.classifiers.auto.words import WordSpace
from ctx_core.regions import Regions
from ctx_core.search.alone import Alone, fit_alone
from ctx_core.search.calibration import Clues, calibrate
from ctx_core.search.cluster import fit_cluster
from ctx_core.search.context import Context, Graph, Placed
from ctx_core.search.curve import Curve
from ctx_core.search.presence import fit_presence
from ctx_core.search.query import HeldOut, Query
from ctx_core.search.ranker import Ranker, fit_ranker

SATURATED = 0.7  # a library is no context if more than this share of it looks positive;
ENOUGH_NEGATIVES, COMMON = 4, 0.33  # or, with this many negatives, this share,
COMMON_LEAD = 1.2  # provided that held-out positives lead its mean by fewer standard deviations than this,
CLEAR = 2.5  # and that, in a large library, they lie more than this many from the negatives
LOW_NEGATIVES = -1.0  # in standard deviations from the mean: where the last third of a library lies
HAND_PICKED = 128  # a smaller library may be full of what one example shows, and yields to an earlier one
WORTH_KEEPING = 40  # a smaller context is not stored, and says less than a few negatives do
GENERIC_REACH = 2.3  # with no negatives, its mean must also read this far above the background
SLACK = 0.4  # in standard deviations, for the luck of a few held-out positives
TRUST = 0.5  # without a context, the classifier's share of the logit
UNCHECKED = "Nothing could be checked, so this is a guess: a few examples make it firmer."
FAINT = "The examples hardly stand out here: the concept is either very common or hard to see. Negatives tell which."
NO_RIVALS = "There was little else to compare with, so look-alikes may match too: a few negatives prevent that."


class Finder(ABC):
    """Scores images for one class, and says what the scores mean."""

    graph: Graph | None  # where images must be placed
    trust: float  # the weight of the classifier's logit; at 0 it need not be computed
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
        self.ranker, self.graph, self.trust = ranker, graph, float(ranker.trust)

    def __call__(self, images: Placed, opinions: Tensor | None) -> Tensor:
        return self.ranker(images, opinions)

    def best_region(self, regions: Regions) -> Tensor | None:
        direction = self.ranker.weights @ self.ranker.regional
        return regions.read(direction[None])[0].argmax(1) if direction.any() else None

    def remembered(self, curve: Curve) -> "Remembered | None":
        return Remembered(self.ranker, self.graph, curve) if len(self.graph.keys) >= WORTH_KEEPING else None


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

    def __init__(self, ranker: Ranker, graph: Graph, clues: Clues) -> None:
        super().__init__(ranker, graph)
        self.clues, held_out = clues, clues.held_out
        self.caveat = FAINT if held_out.are_faint else "" if held_out.fair.any() or held_out.asked.any() else UNCHECKED

    def calibrate(self, scores: Tensor) -> Curve:
        return calibrate(fit_cluster(scores, self.clues.held_out), self.clues)


def fit_finder(query: Query, words: WordSpace | None, context: Context | None, earlier: Remembered | None) -> Finder:
    """In the context, unless there is none, something else is better, or the class fills it."""
    unaided, opinions = Unaided(fit_alone(query, words), query), query.opinions
    if context is None or (opinions and opinions.decisive and opinions.held_out is None):
        return earlier or unaided
    if earlier and len(context.vectors) < min(HAND_PICKED, len(earlier.graph.keys)):
        return earlier
    if opinions and query.n_fair_negatives >= ENOUGH_NEGATIVES and len(context.vectors) < WORTH_KEEPING:
        return unaided
    ranker, held_out, neighbourliness = fit_ranker(query, context, words)
    if _is_saturated(query, unaided, held_out, context, words):
        return earlier or unaided
    presence = None
    if words and query.text is not None and not held_out.fair.any():
        scores = ranker(context.sample, opinions and opinions.sample)
        presence = fit_presence(query.text, scores, context.sample.unit, words)
    return InContext(ranker, context.graph, Clues(held_out, neighbourliness, unaided.alone.clarity, presence))


def _is_saturated(query: Query, unaided: Unaided, held_out: HeldOut, context: Context, words: WordSpace | None) -> bool:
    """Whether so much of the library is the class that it cannot stand for everything else."""
    negatives, positives = query.n_fair_negatives, held_out.scores[held_out.positive]
    refused = held_out.scores[held_out.asked & ~held_out.positive]
    if len(refused) >= ENOUGH_NEGATIVES and refused.mean() > LOW_NEGATIVES:
        return False  # the few negatives of a saturated library would rank last
    if query.n_positives == 1:  # one example cannot tell its class from its surroundings
        if query.text is not None and words:
            unaided = Unaided(fit_alone(query := query.words_only(), words), query)
        elif not negatives or len(context.vectors) > HAND_PICKED:
            return False
    share = unaided.calibrate(unaided(context.sample, query.opinions and query.opinions.sample)).prevalence
    lead = float(positives.mean()) if len(positives) else -math.inf
    if negatives >= ENOUGH_NEGATIVES or (negatives and query.n_positives == 1):
        is_clear = len(context.vectors) <= HAND_PICKED or unaided.alone.clarity > CLEAR
        return share > COMMON and lead < COMMON_LEAD and is_clear
    if not negatives and unaided.alone.read(context.sample.unit).mean() < unaided.alone.low + GENERIC_REACH:
        return False  # a faint class resembles any library
    return share > SATURATED and lead < ((1 - share) / share) ** 0.5 + SLACK  # a large share cannot lead by much
