"""Nearest class mean."""

from torch import Tensor

import ctx_ops
from ctx_core.classifiers.base import BaseClassifier


class Prototype(BaseClassifier):
    """cos(query, mean of the positives) - cos(query, mean of the negatives)"""

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, standardize: bool = False) -> Tensor:
        cosines = ctx_ops.prototype_scores(support, labels, query, standardize=standardize)  # [B, Q, 2]
        return cosines[..., 1] - cosines[..., 0]

    def standardized(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        return self(support, labels, query, standardize=True)
