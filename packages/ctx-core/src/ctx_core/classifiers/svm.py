"""Linear support vector machine."""

import torch
from torch import Tensor

import ctx_ops
from ctx_core.classifiers.base import BaseClassifier
from ctx_core.classifiers.ways import Ways


class SVM(BaseClassifier):
    """The signed distance to the hyperplane of hinge loss with an unpenalised intercept."""

    c = 1.0

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        return distance_to_hyperplane(query, *ctx_ops.svm_fit(support, labels, self.c))

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        """Each class against the rest, by w.z + b as is usual: the classes' margins differ."""
        w, b = zip(*(ctx_ops.svm_fit(support, side, self.c) for side in ways.against_the_rest(labels)), strict=True)
        return query @ torch.stack(w, -1) + torch.stack(b, -1)[:, None]


def distance_to_hyperplane(query: Tensor, w: Tensor, b: Tensor) -> Tensor:
    """(w.z + b) / |w| for query [B, Q, D], w [B, D] and b [B]."""
    length = torch.linalg.vector_norm(w, dim=-1, keepdim=True).clamp_min(1e-12)
    return ((w[:, None] @ query.mT)[:, 0] + b[:, None]) / length
