"""What `auto` learns from an episode. Concept files store it, so this formula must never change."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ctx_core.auto.rivals import Rivals


class Boundary(NamedTuple):
    """logit(x) = weight . z + bias + sum_i pull_i exp(-|z - z_i|^2 / 2) - wariness * rivals(x)

    Here z = (x - centre) * gain, and the z_i are the supports, transformed alike.
    """

    centre: Tensor  # [B, D]
    gain: Tensor  # [B, D]
    weight: Tensor  # [B, D]
    bias: Tensor  # [B]
    pull: Tensor  # [B, S]
    wariness: Tensor | None = None  # [B]; with `rivals`, only where there are words
    rivals: Rivals | None = None

    def __call__(self, support: Tensor, query: Tensor) -> Tensor:
        """Logits [B, Q] from finite support [B, S, D] and query [B, Q, D]."""
        anchors, z = ((x - self.centre[:, None]).mul_(self.gain[:, None]) for x in (support, query))
        products = z @ torch.cat([anchors, self.weight[:, None]], 1).mT  # [B, Q, S + 1]
        near = closeness(products[..., :-1], *(torch.linalg.vector_norm(x, dim=-1).square() for x in (z, anchors)))
        logits = products[..., -1] + (near @ self.pull[..., None])[..., 0] + self.bias[:, None]
        if self.rivals and self.wariness is not None:
            return logits - self.wariness[:, None] * self.rivals(query)
        return logits

    def like(self, other: Tensor) -> "Boundary":
        """With the dtype and device of `other`."""
        parts: list[Any] = [part.to(other) if isinstance(part, Tensor) else None for part in self[:-1]]
        return Boundary(*parts)._replace(rivals=self.rivals and Rivals(*(part.to(other) for part in self.rivals)))


def closeness(products: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """exp(-|a - b|^2 / 2) from the products a . b [B, M, N] and the squared lengths [B, M] and [B, N]."""
    return (products - rows[:, :, None] / 2 - columns[:, None] / 2).clamp(-60, 0).exp()
