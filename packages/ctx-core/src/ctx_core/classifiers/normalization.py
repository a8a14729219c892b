"""The four ways to normalize features before classifying them."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.base import Classifier, with_defaults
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
    classifier = with_defaults(classifier)
    if norm == "none" or classifier.norm:
        return classifier
    if norm not in NORMS:
        raise unknown_name("`norms`", norm, NORMS)
    if norm == "l2":
        return lambda support, labels, query: classifier(
            F.normalize(support, dim=-1), labels, F.normalize(query, dim=-1)
        )
    if norm == "train":
        if statistics is None:
            raise CtxError("`norms='train'` needs a dataset with a training split.")
        standardize = statistics.standardize
        return lambda support, labels, query: classifier(standardize(support), labels, standardize(query))
    return classifier.standardized
