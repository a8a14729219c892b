"""The library as context: statistics of a bounded sample of it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import ctx_ops
from ctx_core.classifiers.auto.words import WordSpace
from ctx_core.regions import Features, RegionLayout, Regions

LEAST_LIBRARY = 12  # fewer images are no context
MOST_CHANNELS = 4096  # and nor are wider features, whose covariance takes too long
MOST_EXAMPLES = 256  # that join the sample, to be the neighbours of images like them
REGION_SAMPLE = 384  # images that give the statistics of regions
FLOOR, REGION_FLOOR = 15.0, 7.0  # in mean variances; directions in which the library varies more are damped
KEY_WIDTH = 96  # principal axes in which neighbours are found
NEIGHBOURS = 10
SAME = 0.99999  # the cosine above which two images are one


class Scale(NamedTuple):
    """Calling it standardizes."""

    mean: Tensor
    std: Tensor

    @classmethod
    def of(cls, values: Tensor) -> "Scale":
        """Over the first axis."""
        mean = values.mean(0)
        return cls(mean, (values - mean).square().mean(0).sqrt().clamp_min(1e-9))

    def __call__(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std


class Whitening(NamedTuple):
    """z = (x - centre) @ matrix, with matrix = axes (variances + floor)^-1/2, scaled to a mean square length of 1."""

    centre: Tensor  # [D]
    matrix: Tensor  # [D, K], the axis of most variance first

    @classmethod
    def of(cls, x: Tensor, floor: float) -> "Whitening":
        centred = x - x.mean(0)
        variances, axes = (part.flip(-1) for part in torch.linalg.eigh(centred.T @ centred / len(x)))
        variances = variances.clamp_min(0) + 1e-12
        precision = 1 / (variances + floor * variances.mean())
        return cls(x.mean(0), axes * (precision / (precision @ variances)).sqrt())

    def __call__(self, x: Tensor) -> Tensor:
        return (x - self.centre) @ self.matrix


class Placed(NamedTuple):
    """N images, and where they lie in the sample."""

    unit: Tensor  # [N, D]
    regions: Regions | None
    neighbours: Tensor  # [N, K] rows of the sample
    closeness: Tensor  # [N, K] weights that fall with rank

    @classmethod
    def nowhere(cls, features: Features) -> "Placed":
        """Without a sample."""
        return cls(features.unit(), features.regions, *torch.empty(2, features.size, 0))

    def average(self, values: Tensor) -> Tensor:
        """[N, V]: the weighted mean of the sample's values [M, V] over each image's neighbours."""
        return F.embedding_bag(self.neighbours, values, per_sample_weights=self.closeness, mode="sum")

    def take(self, rows: Tensor) -> "Placed":
        unit, regions = Features(self.unit, self.regions).take(rows)
        return Placed(unit, regions, self.neighbours[rows], self.closeness[rows])


class Graph(NamedTuple):
    """Finds an image's nearest neighbours in the sample."""

    whitening: Whitening
    keys: Tensor  # [M, KEY_WIDTH]

    def place(self, features: Features) -> Placed:
        """An image is not its own neighbour."""
        unit = features.unit()
        near, rows = ctx_ops.nearest(F.normalize(self.whitening(unit), dim=1), self.keys, NEIGHBOURS + 1)
        rank = torch.arange(NEIGHBOURS + 1) - (near[:, :1] > SAME).long()
        closeness = ((rank >= 0) & (rank < NEIGHBOURS)) / (rank + 3)
        return Placed(unit, features.regions, rows, F.normalize(closeness, p=1, dim=1))


class Lexicon(NamedTuple):
    """The vocabulary's words, and what they usually read in this library."""

    directions: Tensor  # [V, D], or [V, C] for regions
    scale: Scale  # [V]


class RegionContext(NamedTuple):
    basis: Tensor  # [D, C]
    whitening: Whitening
    lexicon: Lexicon | None  # of each word in an image's best region for it


class Context(NamedTuple):
    sample: Placed  # M images
    vectors: Tensor  # [M, D] their raw features
    whitening: Whitening
    graph: Graph
    lexicon: Lexicon | None
    regional: RegionContext | None

    @classmethod
    def of(cls, sample: Features, words: WordSpace | None, layout: RegionLayout | None) -> "Context":
        unit = sample.unit()
        whitening = Whitening.of(unit, FLOOR)
        leading = whitening._replace(matrix=whitening.matrix[:, :KEY_WIDTH].contiguous())
        graph = Graph(leading, F.normalize(leading(unit), dim=1))
        lexicon = words and Lexicon(words.directions, Scale.of(unit @ words.directions.T))
        regional = None
        if layout and (some := sample.take(_at_most(REGION_SAMPLE, sample.size)).regions):
            directions = None if words is None else words.directions @ layout.basis
            regional = RegionContext(
                layout.basis,
                Whitening.of(some.expanded().flatten(0, 1), REGION_FLOOR),
                None if directions is None else Lexicon(directions, Scale.of(some.best(directions))),
            )
        return cls(graph.place(sample), sample.vectors, whitening, graph, lexicon, regional)


def with_examples(sample: Features, examples: Features) -> Features | None:
    """The sample, joined by some examples that it lacks. None if it holds too little else to be a context."""
    same = examples.unit() @ sample.unit().T > SAME
    if (~same.any(0)).sum() < LEAST_LIBRARY or sample.vectors.shape[1] > MOST_CHANNELS:
        return None
    outside = examples.take(~same.any(1))
    joined = Features.join([sample, outside.take(_at_most(min(MOST_EXAMPLES, sample.size // 2), outside.size))])
    return joined if examples.regions or not examples.size else Features(joined.vectors)


def _at_most(wanted: int, count: int) -> slice:
    return slice(None, None, math.ceil(count / wanted) or 1)
