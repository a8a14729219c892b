"""k nearest neighbours."""

import torch
from torch import Tensor

from ctx_core.classifiers.base import BaseClassifier


class NearestNeighbours(BaseClassifier):
    """The mean vote, +1 or -1, of the k supports with the highest cosine. A tie counts as negative."""

    k = 3

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(support, dim=-1).clamp_min(1e-12)  # the query's length changes no rank
        similarity = (query @ support.mT / lengths[:, None]).masked_fill_(labels[:, None] < 0, -torch.inf)  # [B, Q, S]
        nearest = similarity.topk(min(self.k, support.shape[1]), dim=-1).indices
        votes = ((labels == 1).float() - (labels == 0).float())[:, None].expand_as(similarity)
        return votes.gather(-1, nearest).sum(-1) / self.k
