"""What `auto` learns from an episode. Concept files store it, so this formula must never change."""

from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core.classifiers.auto.distractors import Distractors


class Boundary(NamedTuple):
    """logit(x) = weight . z + bias + sum_i dual_coef_i exp(-|z - z_i|^2 / 2) - distractor_weight * distractors(x)

    Here z = (x - centre) * gain, and the z_i are the supports, transformed alike.
    """

    centre: Tensor  # [B, D]
    gain: Tensor  # [B, D]
    weight: Tensor  # [B, D]
    bias: Tensor  # [B]
    dual_coef: Tensor  # [B, S]
    distractor_weight: Tensor | None = None  # [B]; with `distractors`, only where there are words
    distractors: Distractors | None = None

    def __call__(self, support: Tensor, query: Tensor) -> Tensor:
        """Logits [B, Q] from finite support [B, S, D] and query [B, Q, D]."""
        anchors, z = ((x - self.centre[:, None]).mul_(self.gain[:, None]) for x in (support, query))
        products = z @ torch.cat([anchors, self.weight[:, None]], 1).mT  # [B, Q, S + 1]
        near = closeness(products[..., :-1], *(torch.linalg.vector_norm(x, dim=-1).square() for x in (z, anchors)))
        logits = products[..., -1] + (near @ self.dual_coef[..., None])[..., 0] + self.bias[:, None]
        if self.distractors and self.distractor_weight is not None:
            return logits - self.distractor_weight[:, None] * self.distractors(query)
        return logits


def closeness(products: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """exp(-|a - b|^2 / 2) from the products a . b [B, M, N] and the squared lengths [B, M] and [B, N]."""
    return (products - rows[:, :, None] / 2).sub_(columns[:, None] / 2).clamp_(-60, 0).exp_()
