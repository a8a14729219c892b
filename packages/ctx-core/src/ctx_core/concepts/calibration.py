"""Platt scaling: a straight line from scores to logits."""

from typing import NamedTuple

import torch
from torch import Tensor

NEWTON_STEPS = 25
LEAST_SLOPE = 0.01  # for scores of unit size: where they say nothing, the ranking is still the classifier's


class PlattScaling(NamedTuple):
    slope: float = 1.0
    intercept: float = 0.0

    def __call__(self, scores: Tensor) -> Tensor:
        return self.slope * scores + self.intercept


def fit_platt_scaling(scores: Tensor, truth: Tensor) -> PlattScaling:
    """Logistic regression of truth [N], which has both values, on held-out scores [N]. Both sides weigh the same.

    Weak priors, a slope near 1 for scores of unit size and an intercept near 0, keep a perfect split finite.
    """
    scores, truth = scores.cpu().double(), truth.cpu().double()
    size = scores.square().mean().sqrt().clamp_min(1e-12)
    x = torch.stack([scores / size, torch.ones_like(scores)], 1)
    weight = torch.where(truth > 0, 1 / truth.mean(), 1 / (1 - truth.mean())) / 2
    prior, precision = x.new_tensor([1.0, 0.0]), x.new_tensor([0.2, 1.0])
    line = torch.zeros_like(prior)
    for _ in range(NEWTON_STEPS):
        p = (x @ line).sigmoid()
        gradient = x.T @ (weight * (p - truth)) + precision * (line - prior)
        line -= torch.linalg.solve(x.T * (weight * p * (1 - p)) @ x + precision.diag(), gradient)
    return PlattScaling(float(line[0].clamp_min(LEAST_SLOPE) / size), float(line[1]) if line[0] > LEAST_SLOPE else 0.0)
