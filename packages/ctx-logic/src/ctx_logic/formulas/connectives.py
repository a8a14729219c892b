"""Truth values are logits: `not a = -a`, and `a or b` is the logit of `1 - (1 - p_a)(1 - p_b)`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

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


def exactly_one(logits: Tensor) -> Tensor:
    """The logit [...] that just one of the independent logits [..., N] is true."""
    width = 1 << max(0, logits.shape[-1] - 1).bit_length()
    logits = pad(logits, (0, width - logits.shape[-1]), value=-math.inf)
    # The log probabilities that none, one and several of a block are true. Each round joins the blocks in pairs.
    none, one, several = logsigmoid(-logits), logsigmoid(logits), torch.full_like(logits, -math.inf)
    while none.shape[-1] > 1:
        (none_a, none_b), (one_a, one_b), (several_a, several_b) = (each.chunk(2, -1) for each in (none, one, several))
        none, one = none_a + none_b, log_sum([one_a + none_b, none_a + one_b])
        several = log_sum([several_a, none_a + several_b, one_a + one_b, one_a + several_b])
    return (one - log_sum([none, several]))[..., 0]


def log_sum(terms: Sequence[Tensor]) -> Tensor:
    """Log-sum-exp, with a gradient of 0 rather than NaN where every term is -inf."""
    if len(terms) == 1:
        return terms[0]
    stacked = torch.stack([*terms])
    impossible = stacked.detach().amax(0).isneginf()
    return stacked.masked_fill(impossible, 0).logsumexp(0).masked_fill(impossible, -math.inf)


def linear_margin(progress: float, start: float, stop: float, duration: float) -> float:
    """Falls in a line from `start` to `stop` while `progress` goes from 0 to `duration`, then stays."""
    return stop if progress >= duration else start + (stop - start) * progress / duration
