"""The four ways to normalize features before classifying them."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

import ctx_ops
from ctx_core.classifiers.base import Classifier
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


def normalized(classifier: Classifier, norm: str, statistics: Statistics | None = None) -> Classifier:
    """`classifier` behind a normalization, unless it has its own.

    `support` is (f - mean) / (std + 1e-4) per channel over the episode's supports, `train` the same with
    `statistics`, and `l2` gives every vector unit length.
    """
    if norm == "none" or getattr(classifier, "norm", None):
        return classifier
    if norm not in NORMS:
        raise unknown_name("--norm", norm, NORMS)
    if norm == "l2":
        return lambda support, labels, query: classifier(
            F.normalize(support, dim=-1), labels, F.normalize(query, dim=-1)
        )
    if norm == "train":
        if statistics is None:
            raise CtxError("--norm train needs a dataset with a training split.")
        standardize = statistics.standardize
        return lambda support, labels, query: classifier(standardize(support), labels, standardize(query))

    def standardized(support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        support, query = ctx_ops.standardize(support, query, labels >= 0)
        return classifier(support, labels, query)

    return getattr(classifier, "standardized", standardized)
