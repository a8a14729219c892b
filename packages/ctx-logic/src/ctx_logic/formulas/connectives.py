"""Truth values are logits: `not a = -a`, and `a or b` is the logit of `1 - (1 - p_a)(1 - p_b)`."""

from collections.abc import Sequence

import torch
from torch import Tensor

import ctx_ops

Margin = float | Tensor


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    """[..., N] from N logits that broadcast against each other."""
    return torch.stack(torch.broadcast_tensors(*parts), -1)


def any_of(parts: Sequence[Tensor], margin: Margin = 0.0) -> Tensor:
    """`(a + margin or b + margin or ...) - margin`, for logits that broadcast against each other."""
    return ctx_ops.margin_or(side_by_side(parts), margin)


def all_of(parts: Sequence[Tensor]) -> Tensor:
    """`a and b and ...`, for logits that broadcast against each other."""
    return -any_of([-part for part in parts])


def linear_margin(progress: float, start: float, stop: float, duration: float) -> float:
    """Falls in a line from `start` to `stop` while `progress` goes from 0 to `duration`, then stays."""
    return stop if progress >= duration else start + (stop - start) * progress / duration
