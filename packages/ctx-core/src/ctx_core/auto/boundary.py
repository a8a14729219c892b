"""What `auto` learns from an episode. Concept files store it, so this formula must never change."""

from typing import NamedTuple

import torch
from torch import Tensor


class Boundary(NamedTuple):
    """logit(x) = weight . z + bias + sum_i pull_i exp(-|z - z_i|^2 / 2), where z = (x - centre) * gain.

    The z_i are the supports, transformed alike.
    """

    centre: Tensor  # [B, D]
    gain: Tensor  # [B, D]
    weight: Tensor  # [B, D]
    bias: Tensor  # [B]
    pull: Tensor  # [B, S]

    def __call__(self, support: Tensor, query: Tensor) -> Tensor:
        """Logits [B, Q] from finite support [B, S, D] and query [B, Q, D]. Either may have B = 1."""
        anchors, z = ((x - self.centre[:, None]).mul_(self.gain[:, None]) for x in (support, query))
        products = z @ torch.cat([anchors, self.weight[:, None]], 1).mT  # [B, Q, S + 1]
        near = closeness(products[..., :-1], *(torch.linalg.vector_norm(x, dim=-1).square() for x in (z, anchors)))
        return products[..., -1] + (near @ self.pull[..., None])[..., 0] + self.bias[:, None]


def closeness(products: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """exp(-|a - b|^2 / 2) from the products a . b [B, M, N] and the squared lengths [B, M] and [B, N]."""
    return (products - rows[:, :, None] / 2 - columns[:, None] / 2).clamp(-60, 0).exp()
