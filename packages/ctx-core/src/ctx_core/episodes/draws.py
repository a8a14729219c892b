"""Draws without replacement, for many episodes at once."""

import torch
from torch import Tensor

SHORT_DRAW = 48  # up to this many draws, a plain loop is faster than merging halves


def distinct(limits: Tensor, size: int, generator: torch.Generator | None) -> Tensor:
    """[..., size] integers below `limits` [...]; the first `limit` of them are distinct, in uniformly random order.

    Draw j is a position among the values that the earlier draws left, so the cost does not grow with the limits.
    """
    left = (limits[..., None] - torch.arange(size, device=limits.device)).clamp_(min=1)
    return _unranked(torch.randint(1 << 62, left.shape, generator=generator, device=limits.device) % left)


def _unranked(draws: Tensor) -> Tensor:
    """Values from positions among the values left (a Lehmer code), in O(size log² size). Overwrites `draws`."""
    if (size := draws.shape[-1]) <= SHORT_DRAW:
        columns = draws.movedim(-1, 0).to(torch.int32, memory_format=torch.contiguous_format)  # these vectorize
        for j in reversed(range(size - 1)):
            columns[j + 1 :] += (columns[j + 1 :] - columns[j]).clamp_(-1, 0).add_(1)  # 1 where it is at least as large
        return draws.copy_(columns.movedim(0, -1))
    early, late = (_unranked(half.contiguous()) for half in draws.chunk(2, -1))
    free_below = early.sort().values - torch.arange(early.shape[-1], device=draws.device)
    return torch.cat([early, late + torch.searchsorted(free_below, late, right=True)], -1)
