"""k nearest neighbours."""

import torch
from torch import Tensor

from ctx_core.classifiers.base import BaseClassifier
from ctx_core.classifiers.ways import Ways


class NearestNeighbours(BaseClassifier):
    """The mean vote, +1 or -1, of the k supports with the highest cosine. A tie counts as negative."""

    k = 3

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        votes = ((labels == 1).float() - (labels == 0).float())[:, None].expand(-1, query.shape[1], -1)
        return votes.gather(-1, self._nearest(support, labels, query)).sum(-1) / self.k

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        """Each class's votes. A tie goes to the nearer neighbour: the extra weights halve, and sum to under a vote."""
        nearest = self._nearest(support, labels, query)
        voters = labels[:, None].expand(-1, query.shape[1], -1).gather(-1, nearest)  # [B, Q, k]
        weights = 1 + 0.5 ** torch.arange(1, nearest.shape[-1] + 1, device=query.device)
        return weights @ ways.members(voters)

    def _nearest(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        """Indices [B, Q, k], the nearest first."""
        lengths = torch.linalg.vector_norm(support, dim=-1).clamp_min(1e-12)  # the query's length changes no rank
        similarity = (query @ support.mT / lengths[:, None]).masked_fill_(labels[:, None] < 0, -torch.inf)  # [B, Q, S]
        return similarity.topk(min(self.k, support.shape[1]), dim=-1).indices
