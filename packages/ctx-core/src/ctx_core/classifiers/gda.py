"""Gaussian discriminant analysis, joined with the names (Wang et al., 2024)."""

import torch
from torch import Tensor

from ctx_core.classifiers.base import MulticlassClassifier
from ctx_core.classifiers.linear_algebra import invert
from ctx_core.classifiers.text import text_logits
from ctx_core.classifiers.ways import Ways, class_means, doublings, unit_length


class GDA(MulticlassClassifier):
    """The names' logits + alpha * the log likelihood under Gaussians with one shrunk covariance.

    covariance = (scatter + ridge * variance * I) / (supports - classes + ridge * D). `variance` is a support's about
    its class's mean, with that about the mean of all as one more observation, so that one support a class will do.
    """

    norm = "l2"
    alpha, alpha_growth = 0.022, 1.3
    ridge = 1.0

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        (support, query), members = unit_length(support, labels, query), ways.members(labels)
        means, count = class_means(support, members), members.sum((1, 2), keepdim=True)
        centre, freedom = support.sum(1, keepdim=True) / count, (count - ways.size).clamp_min(0)
        residuals = support - members @ means  # [B, S, D]
        total = ((support - centre) * members.sum(2, keepdim=True)).square().sum((1, 2), keepdim=True) / count
        variance = (residuals.square().sum((1, 2), keepdim=True) + total) / (freedom + 1)
        floor = self.ridge * variance.clamp_min(1e-8)

        # Woodbury's identity: the matrix to invert is S x S, not D x D.
        inverse = invert(residuals @ residuals.mT + floor * torch.eye(support.shape[1], device=support.device))
        means = means - centre
        weights = means - means @ residuals.mT @ inverse @ residuals
        weights = weights * (freedom + self.ridge * support.shape[2]) / floor  # [B, C, D] the precision times a mean
        likelihood = (query - centre) @ weights.mT - (weights * means).sum(-1)[:, None] / 2
        return text_logits(query, ways) + self.alpha * self.alpha_growth ** doublings(members) * likelihood
