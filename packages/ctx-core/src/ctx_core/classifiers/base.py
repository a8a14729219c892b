"""The contract of a classifier: a function will do, and `BaseClassifier` has all that one may add."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

import ctx_ops
from ctx_core.backbones import Backbone
from ctx_core.classifiers.ways import Ways
from ctx_core.errors import CtxError

State = dict[str, Tensor]


class Classifier(Protocol):
    """Scores [B, Q] from support [B, S, D], labels [B, S] and query [B, Q, D]. Above zero means positive.

    Labels are 1 (positive), 0 (negative) or -1 (padding, which must change nothing).
    """

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor: ...


class BaseClassifier(ABC):
    """A `Classifier` that may normalize for itself, take hints, keep fitted state and be calibrated.

    `fit`, `score` and `names` serve a concept. They see its examples' raw features [S, D], and `sides` [H, S]: a row of
    labels for each class against the rest, or one row for a yes-or-no concept.
    """

    norm: str | None = None  # if it takes raw features and normalizes them itself, a word for how
    calibrated = False  # whether its scores are logits for queries that are as often positive as negative
    transductive = False  # whether a query's score may depend on its episode's other queries
    needs_names = False  # whether it works only on N-way episodes whose classes' names can be read

    # ctx sets these before the first call.
    name = ""
    backbone: Backbone | None = None  # that made the features, if that is known
    hints: Sequence[str] = ()  # the user's words for the concept
    run: Path | None = None  # that it was loaded from
    default_norm = "support"  # what it is given unless another normalization is asked for

    def __init__(self, backbone: Backbone | None = None) -> None:
        self.backbone = backbone

    @abstractmethod
    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor:
        """As `Classifier`."""

    def standardized(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        """The scores after standardizing by the supports. Override it if there is a faster way."""
        support, query = ctx_ops.standardize(support, query, labels >= 0)
        return self(support, labels, query)

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        """Scores [B, Q, C] for labels from 0 to C - 1; the highest wins. By default, each class against the rest."""
        return torch.stack([self(support, side, query) for side in ways.against_the_rest(labels)], -1)

    def standardized_multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        """As `standardized`, for `multiclass`."""
        support, query = ctx_ops.standardize(support, query, labels >= 0)
        return self.multiclass(support, labels, query, ways)

    def multiclass_by_rows(
        self, features: Tensor, support: Tensor, labels: Tensor, query: Tensor, ways: Ways, standardize: bool = False
    ) -> Tensor | None:
        """As `multiclass`, for rows [B, S] and [B, Q] of features [N, D], if it can do without copies of them."""
        return None

    def fit(self, support: Tensor, sides: Tensor) -> State:
        """What `score` needs besides the examples. It is computed once, and the concept's file keeps it."""
        return {}

    def score(self, state: State, support: Tensor, sides: Tensor, query: Tensor) -> Tensor:
        """Scores [N, H] of raw features [N, D]. Raise ValueError for a `state` that `fit` cannot have given."""
        classify = self.standardized if self.default_norm == "support" and not self.norm else self
        return torch.cat([classify(support[None, side >= 0], side[None, side >= 0], query[None]) for side in sides]).T

    def names(self, support: Tensor, sides: Tensor) -> list[list[str]] | None:
        """For each row of `sides`, words for its positives, best first. None leaves the naming to ctx."""
        return None


class MulticlassClassifier(BaseClassifier):
    """A classifier that is written for N classes. Yes or no is the case of two."""

    @abstractmethod
    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        """Scores [B, Q, C] for labels from 0 to C - 1, or -1 for padding. The highest wins."""

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor:
        return self.multiclass(support, labels, query, Ways(2)).diff()[..., 0]


@runtime_checkable
class _Normalizing(Protocol):
    norm: str | None


@runtime_checkable
class _Fused(Protocol):
    def standardized(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor: ...


class _Function(BaseClassifier):
    def __init__(self, function: Classifier) -> None:
        self.function, self.norm = function, function.norm if isinstance(function, _Normalizing) else None

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor:
        return self.function(support, labels, query)

    def standardized(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        fused = self.function.standardized if isinstance(self.function, _Fused) else super().standardized
        return fused(support, labels, query)


def with_defaults(classifier: Classifier) -> BaseClassifier:
    """Any classifier as a `BaseClassifier` of our own, whose attributes may be set."""
    return copy.copy(classifier) if isinstance(classifier, BaseClassifier) else _Function(classifier)


def checked_scores(name: str, scores: Tensor, shape: Sequence[int]) -> Tensor:
    if scores.shape != tuple(shape):
        raise CtxError(f"The classifier {name} gave shape {list(scores.shape)}, not {list(shape)}.")
    if not (scores.sum().isfinite() or scores.isfinite().all()):  # the sum is quicker, but may overflow
        raise CtxError(f"The classifier {name} gave NaN or infinite scores.")
    return scores
