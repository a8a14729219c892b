"""The four ways to normalize features before classifying them."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.base import BaseClassifier, Classifier, with_defaults
from ctx_core.classifiers.ways import Ways
from ctx_core.errors import CtxError, unknown_name

NORMS = ("support", "none", "l2", "train")
EPSILON = 1e-4


class Statistics(NamedTuple):
    """Per channel, over a training set."""

    mean: Tensor
    std: Tensor

    @classmethod
    def of(cls, features: Tensor) -> "Statistics":
        return cls(features.mean(0), features.std(0))

    def standardize(self, features: Tensor) -> Tensor:
        return (features - self.mean) / (self.std + EPSILON)


def normalized(classifier: Classifier, norm: str, statistics: Statistics | None = None) -> BaseClassifier:
    """`classifier` behind a normalization, unless it has its own.

    `support` is (f - mean) / (std + 1e-4) per channel over the episode's supports, `train` the same with
    `statistics`, and `l2` gives every vector unit length.
    """
    classifier = with_defaults(classifier)
    if norm == "none" or classifier.norm:
        return classifier
    if norm not in NORMS:
        raise unknown_name("`norms`", norm, NORMS)
    if norm == "support":
        return _Standardized(classifier, norm)
    if norm == "l2":
        return _Transformed(classifier, norm, lambda features: F.normalize(features, dim=-1))
    if statistics is None:
        raise CtxError("`norms='train'` needs a dataset with a training split.")
    return _Transformed(classifier, norm, statistics.standardize)


class _Normalized(BaseClassifier):
    def __init__(self, inner: BaseClassifier, norm: str) -> None:
        self.inner, self.norm, self.transductive, self.needs_names = inner, norm, inner.transductive, inner.needs_names


class _Standardized(_Normalized):
    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor:
        return self.inner.standardized(support, labels, query)

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        return self.inner.standardized_multiclass(support, labels, query, ways)

    def multiclass_by_rows(
        self, features: Tensor, support: Tensor, labels: Tensor, query: Tensor, ways: Ways, standardize: bool = False
    ) -> Tensor | None:
        return self.inner.multiclass_by_rows(features, support, labels, query, ways, standardize=True)


class _Transformed(_Normalized):
    def __init__(self, inner: BaseClassifier, norm: str, transform: Callable[[Tensor], Tensor]) -> None:
        super().__init__(inner, norm)
        self.transform = transform

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor:
        return self.inner(self.transform(support), labels, self.transform(query))

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        return self.inner.multiclass(self.transform(support), labels, self.transform(query), ways)
