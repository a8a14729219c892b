"""TransCLIP (Zanella et al., 2024), which labels an episode's queries together."""

import torch
from torch import Tensor

from ctx_core.classifiers.base import MulticlassClassifier, State
from ctx_core.classifiers.linear_algebra import shares
from ctx_core.classifiers.text import text_logits
from ctx_core.classifiers.ways import Ways, class_means, doublings, unit_length
from ctx_core.errors import CtxError


class TransCLIP(MulticlassClassifier):
    """Fits Gaussians with one diagonal covariance to supports and queries, by block majorization-minimization.

    A query's assignment is the softmax of its log likelihood, the names' logits and its neighbours' assignments.
    """

    norm, transductive = "l2", True
    likelihood_weight = 0.015
    prior_weight, prior_growth = 0.17, 1.3
    laplacian_weight = 0.43
    support_weight, support_growth = 0.067, 2.2  # of all the supports, against all the queries
    neighbours, rounds, inner_rounds = 3, 10, 5

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        (support, query), members = unit_length(support, labels, query), ways.members(labels)
        prior = self.prior_weight * self.prior_growth ** doublings(members) * self.prior(support, labels, query, ways)
        weight = self.support_weight * self.support_growth ** doublings(members)
        known = members * weight * query.shape[1] / members.sum((1, 2), keepdim=True)
        points = torch.cat([support, query], 1)
        from_supports, from_queries = self._affinity(points, labels).split([support.shape[1], query.shape[1]], 2)
        prior, squares = prior + from_supports @ members, points.square()

        means, variance = class_means(support, members), points.new_tensor(1 / points.shape[2])
        for _ in range(self.rounds):
            scaled = means / variance
            likelihood = query @ scaled.mT - (scaled * means).sum(-1)[:, None] / 2
            logits = alone = prior + self.likelihood_weight * likelihood
            for _ in range(self.inner_rounds):
                logits = alone + from_queries @ shares(logits)
            weights = torch.cat([known, shares(logits)], 1)  # [B, S + Q, C]
            means, sizes = class_means(points, weights), weights.sum(1, keepdim=True)
            scatter = weights.sum(2)[:, None] @ squares - sizes @ means.square()
            variance = (scatter / sizes.sum(2, keepdim=True)).clamp_min(1e-6)
        return logits

    def fit(self, support: Tensor, sides: Tensor) -> State:
        raise CtxError(f"The classifier {self.name} labels an episode's queries together, so no concept can use it.")

    def prior(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        """Logits [B, Q, C] for each query alone, from unit features."""
        return text_logits(query, ways)

    def _affinity(self, points: Tensor, labels: Tensor) -> Tensor:
        """[B, Q, S + Q] each query's cosine to its nearest points, made symmetric among the queries."""
        size = labels.shape[1]
        cosines = (points[:, size:] @ points.mT).clamp_min(0)  # padding is at zero, and so has no weight
        cosines[..., size:].diagonal(dim1=1, dim2=2).zero_()
        nearest = cosines.topk(min(self.neighbours, cosines.shape[2]))
        graph = torch.zeros_like(cosines).scatter(2, nearest.indices, nearest.values)
        graph[..., size:] = (graph[..., size:] + graph[..., size:].mT) / 2
        return self.laplacian_weight / self.neighbours * graph
