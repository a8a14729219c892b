"""A linear probe: multinomial logistic regression on the supports."""

import torch
from torch import Tensor

from ctx_core.classifiers.base import MulticlassClassifier
from ctx_core.classifiers.linear_algebra import invert
from ctx_core.classifiers.ways import Ways, doublings


class LinearProbe(MulticlassClassifier):
    """Minimises the summed cross-entropy + |W|^2 / 2c. The intercept is the weight of a constant channel.

    Features are first centred and given a mean square length of 1, so that one c suits every normalization.
    """

    c, c_growth = 10.0, 1.5
    steps = 40

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        members, kept = ways.members(labels), labels[..., None] >= 0
        support, count = support.float().where(kept, 0), kept.sum(1, keepdim=True)
        centre = support.sum(1, keepdim=True) / count
        support, query = (support - centre) * kept, query.float() - centre
        variance = (support.square().sum((1, 2), keepdim=True) / count).clamp_min(1e-12)
        kernel = (support @ support.mT / variance + 1) * (kept & kept.mT)

        # Newton's method in the dual, with Böhning's fixed bound on the Hessian and Nesterov's momentum.
        penalty = 1 / (self.c * self.c_growth ** doublings(members))
        step = invert(kernel / 2 + penalty * torch.eye(support.shape[1], device=support.device))
        dual_coef = ahead = torch.zeros_like(members)
        for done in range(self.steps):
            gradient = (kernel @ ahead).softmax(-1) * kept - members + penalty * ahead
            previous, dual_coef = dual_coef, ahead - step @ gradient
            ahead = dual_coef + done / (done + 3) * (dual_coef - previous)
        return query @ (support.mT @ dual_coef) / variance + dual_coef.sum(1, keepdim=True)
