"""Scores an image without a library: for a few images, and for a folder that holds little else.

The background is then generic. Among the words' leading axes, an unrelated image reads about the same along every
direction. Without words, it is taken to be orthogonal to the class.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.auto.words import WordSpace
from ctx_core.search.cues import EXAMPLES, TEXT, VOCABULARY, choose_words
from ctx_core.search.query import Query, ridge

AXES = 128  # a reading is a cosine times the root of this, so that unrelated images have a deviation of about 1
PENALTY = 0.3
GENERIC = (3.9, 1.3, 1.0)  # what unrelated images read along each cue; measured with the default backbone
WORDS_ALONE = 4.2  # what positives read along their text
IN_SAMPLE = 0.6  # other positives read about this share of what a lone one does along directions that it chose
SPREAD_WEIGHT = 4  # a standard deviation of 1 counts as this many examples
MARGIN = 4.5  # with no negatives, look-alikes may lie this many standard deviations below the positives


class Alone(NamedTuple):
    """Both sides' readings along one direction are taken to be normal, with one standard deviation."""

    space: Tensor | None  # [D, AXES]
    direction: Tensor
    high: float  # the positives' mean reading
    low: float  # the rest's
    variance: float
    words: Tensor | None = None  # [V] how well each of the vocabulary's words describes the positives

    def read(self, vectors: Tensor) -> Tensor:
        """[N] from features [N, D]."""
        return _project(vectors, self.space) @ self.direction

    def logits(self, readings: Tensor) -> Tensor:
        """At even odds. Tails are heavier than normal, so large log ratios are damped."""
        log_ratio = (self.high - self.low) / self.variance * (readings - (self.high + self.low) / 2)
        return 4 * (log_ratio / 4).asinh()

    @property
    def clarity(self) -> float:
        """The gap between the sides, in standard deviations."""
        return (self.high - self.low) / math.sqrt(self.variance)


def fit_alone(query: Query, words: WordSpace | None) -> Alone:
    space = None if words is None else words.damping @ words.axes[:, :AXES]
    z, positive, (fold, seen) = _project(query.examples.vectors, space), query.positive, query.folds()
    cues, generic, mixture = torch.zeros(len(seen), 3, z.shape[1]), torch.tensor(GENERIC) * (words is not None), None
    if words and query.text is not None:
        cues[:, TEXT] = F.normalize(words.direction(query.text) @ words.axes[:, :AXES], dim=0)
    if not positive.any():
        return Alone(space, cues[0, TEXT], WORDS_ALONE, GENERIC[TEXT], 1.0)
    cues[:, EXAMPLES] = ridge(z / AXES**0.5, positive, seen, PENALTY)
    if words:
        directions = F.normalize(words.directions @ words.axes[:, :AXES], dim=1)
        mixture = choose_words(z @ directions.T, positive, seen, shrinkage=1)
        cues[:, VOCABULARY] = mixture @ directions
    cues = F.normalize(cues, dim=2)
    if query.n_positives == 1:
        cues[fold[positive], :TEXT] = IN_SAMPLE * cues[0, :TEXT]

    readings = torch.einsum("sd,skd->sk", z, cues[fold])  # [S, 3], held out
    yes, no, floor = readings[positive], readings[~positive], generic
    if len(no):
        floor = no.mean(0).maximum(generic * torch.tensor([0, 1, 1]))  # the regression already aims the rest at 0
    weights = (yes.mean(0) - floor).clamp_min(0.1).square() * cues[0].any(1)
    weights = weights / (weights @ cues[0]).norm().clamp_min(1e-12)
    sides = [side @ weights for side in (yes, no) if len(side)]
    scatter = sum(float((side - side.mean()).square().sum()) for side in sides)
    variance = (scatter + SPREAD_WEIGHT) / (len(z) - len(sides) + SPREAD_WEIGHT)
    high, low = float(sides[0].mean()), float(floor @ weights)
    if not len(no):
        low = max(low, high - MARGIN * variance**0.5)
    variance *= 1 + 1 / query.n_positives  # the mean is uncertain too
    return Alone(space, weights @ cues[0], max(high, low + 0.1), low, variance, None if mixture is None else mixture[0])


def _project(vectors: Tensor, space: Tensor | None) -> Tensor:
    return F.normalize(vectors if space is None else vectors @ space, dim=1) * AXES**0.5
