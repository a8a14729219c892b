"""A concept at work on one library: a finder for each class that it looks for."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.concepts.words import word_space
from ctx_core.predictors import NONE, Judge, Scored, Search, log_odds
from ctx_core.regions import Features
from ctx_core.resolve.classifiers import DEFAULT_CLASSIFIER
from ctx_core.runtime import Runtime
from ctx_core.search.context import Context, Placed, with_examples
from ctx_core.search.curve import MOST_EVIDENCE, Curve
from ctx_core.search.finders import Finder, fit_finder
from ctx_core.search.query import Opinions, Query

if TYPE_CHECKING:
    from ctx_core.concepts.concept import Concept

CERTAIN = 15.0  # the logit of an image that is one of the examples; its score is infinite
LEAST_NONE = 0.2  # of what is not one class, at least this share is taken to be no class
MARKED = 1.0  # the score, in standard deviations of the library, from which an image has a best region


def context_for(concept: "Concept", sample: Features, runtime: Runtime) -> Context | None:
    """None where the library is too small."""
    joined = with_examples(sample, concept.examples.features)
    return joined and Context.of(joined, word_space(concept.encoder, runtime), concept.layout)


def query_for(concept: "Concept", label: int) -> Query:
    features, labels, _, asked, groups = concept.examples
    words = None if concept.word_features is None else concept.word_features[label]
    return Query(features, labels == label, asked, groups, words if words is not None and words.any() else None)


class ConceptSearch(Search):
    """With `alone`, no image affects another, and the examples are not recognised."""

    def __init__(self, concept: "Concept", context: Context | None, runtime: Runtime, alone: bool = False) -> None:
        self.concept, self.device, self.alone, self.width = concept, runtime.device, alone, len(concept.sought)
        self.layout, words = concept.layout, word_space(concept.encoder, runtime)
        self.known = {} if alone else dict(zip(concept.examples.digests, concept.labels.tolist(), strict=True))
        self.finders: list[Finder] = [
            fit_finder(query_for(concept, label)._replace(opinions=own), words, context, concept.remembered.get(label))
            for label, own in zip(concept.sought, self._opinions_to_weigh(context), strict=True)
        ]

    def __call__(self, features: Sequence[Features], digests: Sequence[bytes]) -> Scored:
        images = features[0] if self.layout else Features(features[0].vectors)
        graphs = {id(finder.graph): finder.graph for finder in self.finders}
        placed = {key: graph.place(images) if graph else Placed.nowhere(images) for key, graph in graphs.items()}
        scores = self.scores([placed[id(finder.graph)] for finder in self.finders], self.opinions(images.vectors))
        boxes = self.boxes(images, scores)
        if rows := [row for row, digest in enumerate(digests) if digest in self.known]:
            scores[rows] = self.certain([digests[row] for row in rows])
        return Scored(scores, boxes)

    def opinions(self, vectors: Tensor) -> Tensor | None:
        """[N, K]: the classifier's logits, if it was fitted and they count."""
        counts = self.concept.held_out is not None and any(finder.trust for finder in self.finders)
        return self._classify(vectors) if counts else None

    def scores(self, placed: Sequence[Placed], opinions: Tensor | None) -> Tensor:
        """[N, K], from the images as each finder's graph places them."""
        columns = [None] * self.width if opinions is None else opinions.T
        each = zip(self.finders, placed, columns, strict=True)
        return torch.stack([finder(images, column) for finder, images, column in each], 1)

    def certain(self, digests: Sequence[bytes]) -> Tensor:
        """The scores [N, K] of examples."""
        labels = torch.tensor([self.known[digest] for digest in digests])
        return torch.where(labels[:, None] == torch.tensor(self.concept.sought), math.inf, -math.inf)

    def boxes(self, images: Features, scores: Tensor) -> Tensor | None:
        """[N, 4]: each image's best region for the class that it scores highest in, or NaN."""
        if not (self.layout and images.regions):
            return None
        boxes, best = torch.full((images.size, 4), math.nan), scores.argmax(1)
        for column, finder in enumerate(self.finders):
            own = images.take(rows := ((best == column) & (scores[:, column] > MARKED)).nonzero()[:, 0]).regions
            if own and (found := finder.best_region(own)) is not None:
                boxes[rows] = self.layout.boxes[found]
        return boxes

    def curves(self, scores: Tensor) -> list[Curve]:
        """For each class. The examples say nothing of how common it is."""
        unknown = (column[column.isfinite()] for column in scores.T)
        return [
            each.prior() if self.alone or not len(own) else each.calibrate(own)
            for each, own in zip(self.finders, unknown, strict=True)
        ]

    def judge(self, scores: Tensor) -> Judge:
        curves, concept = self.curves(scores), self.concept
        shares = torch.tensor([[curve.prevalence for curve in curves]])
        lift = 0.0 if self.alone else _lift(shares, len(scores))

        def log_probabilities(scores: Tensor) -> Tensor:
            logits = torch.stack([curve(column) for curve, column in zip(curves, scores.T, strict=True)], 1)
            return self._joined(torch.where(scores.isinf(), CERTAIN * scores.sign(), logits + lift))

        judge = Judge(log_probabilities, self._joined(shares.logit(1e-6) + lift))
        judge = judge._replace(none=concept.classes.index(NONE) if NONE in concept.classes else None)
        if self.alone:
            return judge
        return judge._replace(
            threshold=max(finder.threshold for finder in self.finders),
            doubt=max(curve.doubt for curve in curves),
            caveat=max(finder.caveat for finder in self.finders),
        )

    def _joined(self, logits: Tensor) -> Tensor:
        """Log-probabilities from each class's own logit [N, K], given that at most one class is true."""
        if self.concept.binary:
            return F.logsigmoid(torch.cat([-logits, logits], 1))
        joined = logits.new_zeros(len(logits), self.width + 1)  # the column that is left is for none of them
        joined[:, self.concept.sought] = logits
        return joined.log_softmax(1)

    def _classify(self, vectors: Tensor) -> Tensor:
        return log_odds(self.concept.classify(vectors.to(self.device)).cpu())[:, self.concept.sought]

    def _opinions_to_weigh(self, context: Context | None) -> list[Opinions | None]:
        concept, decisive = self.concept, self.concept.classifier.name != DEFAULT_CLASSIFIER
        if concept.held_out is None:
            return [None] * self.width
        if context is None or torch.equal(concept.held_out, F.one_hot(concept.labels).float()):
            return [Opinions(None, None, decisive)] * self.width
        tested = log_odds(concept.held_out.clamp_min(1e-30).log())[:, concept.sought]
        return [Opinions(*own, decisive) for own in zip(tested.T, self._classify(context.vectors).T, strict=True)]


def _lift(shares: Tensor, images: int) -> Tensor:
    """From each class's logit against all the rest to its logit against none: log(the rest's share / none's).

    It is 0 for a single class, and fades for a few images, whose shares [1, K] are little more than guesses.
    """
    rest = (1 - shares).clamp_min(1e-6)
    none = (rest - (shares.sum() - shares)).maximum(LEAST_NONE * rest)
    return (rest / none).log() * images / (images + MOST_EVIDENCE)
