"""Nearest class mean."""

from torch import Tensor

import ctx_ops
from ctx_core.classifiers.base import BaseClassifier
from ctx_core.classifiers.ways import Ways


class Prototype(BaseClassifier):
    """cos(query, the positives' mean) - cos(query, the negatives' mean); among N classes, the cosine to each mean."""

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, standardize: bool = False) -> Tensor:
        cosines = ctx_ops.prototype_scores(support, labels, query, standardize=standardize)  # [B, Q, 2]
        return cosines[..., 1] - cosines[..., 0]

    def standardized(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        return self(support, labels, query, standardize=True)

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        return ctx_ops.prototype_scores(support, labels, query, ways.size, standardize=False)

    def standardized_multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        return ctx_ops.prototype_scores(support, labels, query, ways.size, standardize=True)

    def multiclass_by_rows(
        self, features: Tensor, support: Tensor, labels: Tensor, query: Tensor, ways: Ways, standardize: bool = False
    ) -> Tensor | None:
        if not features.is_cpu:
            return None
        return ctx_ops.prototype_scores_by_rows(features, support, labels, query, ways.size, standardize)
