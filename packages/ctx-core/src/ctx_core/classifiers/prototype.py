"""Nearest class mean."""

from torch import Tensor

import ctx_ops
from ctx_core.backbones import Backbone


class Prototype:
    """cos(query, mean of the positives) - cos(query, mean of the negatives)"""

    def __init__(self, backbone: Backbone | None = None) -> None:
        pass

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, standardize: bool = False) -> Tensor:
        cosines = ctx_ops.prototype_scores(support, labels, query, standardize=standardize)  # [B, Q, 2]
        return cosines[..., 1] - cosines[..., 0]

    def standardized(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        return self(support, labels, query, standardize=True)
