"""Finds the best rule of each form on each channel or pair of channels, for a batch of episodes at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from ctx_bongard.induction.rules.episode import Shortlist

PAIRED = 12  # conditions a side, all of whose pairs are tried
EXCEPTIONS = 12  # a condition may fail on one in this many of the supports that it describes
ABSENT_MARGIN = 0.25  # a support to which a channel does not apply misses a condition by this share of the range
IMPOSSIBLE = 1e4  # errors


class Traits(NamedTuple):
    """What speaks for or against a rule besides its errors and its prior. Each is [B, R], or a weight."""

    margin: Tensor | float = 0.0  # log of the gap between the sides over the channel's range
    clarity: Tensor | float = 0.0  # log of how far that gap exceeds the channel's resolution
    variety: Tensor | float = 0.0  # log of how much the steadier side varies; a gap between ties is no surprise
    absences: Tensor | float = 0.0  # log of one more than the supports to which the channel does not apply
    threshold: Tensor | float = 0.0  # 1 for the rule's form
    interval: Tensor | float = 0.0
    two_part: Tensor | float = 0.0


class Candidates(NamedTuple):
    """R rules an episode. Each says that `side` is where two conditions hold: sign * (value - threshold) > 0.

    A threshold rule has one condition twice, and an interval has two on one channel.
    """

    slot: Tensor  # [B, R, 2] places in the shortlist
    sign: Tensor  # [B, R, 2]
    threshold: Tensor  # [B, R, 2]
    gap: Tensor  # [B, R, 2] between the nearest supports across the threshold
    side: Tensor  # [B, R] 1 or -1
    if_absent: Tensor  # [B, R] whether a condition holds where its channel does not apply: 1, -1, or 0 for unknown
    errors: Tensor  # [B, R] weighted supports on the wrong side
    log_prior: Tensor  # [B, R]
    traits: Tensor  # [B, R, len(Traits)]


def candidates(shortlist: Shortlist) -> Candidates:
    found = [thresholds(shortlist), *(form for side in (1, -1) for form in conjunctions(shortlist, side))]
    return Candidates(*(torch.cat(parts, 1) for parts in zip(*found, strict=True)))


def thresholds(s: Shortlist) -> Candidates:
    """On each channel, the cut with the fewest errors, or a much wider one with a few more."""
    values, order = s.values.sort(2)  # NaN comes last
    weights = s.sides[:, :, None].expand(-1, -1, values.shape[1], -1).gather(3, torch.stack([order, order], 1))
    below = (weights * (values == values)[:, None]).cumsum(3)  # [B, 2, K, S]
    present = below[..., -1]
    missing = (s.sides.sum(2, keepdim=True) - present).clamp_min(0)
    if_rising = below[:, 0, :, :-1] + (present[:, 1, :, None] - below[:, 1, :, :-1])  # errors, with positives above
    errors = torch.minimum(if_rising, present.sum(1)[..., None] - if_rising)
    gaps = values.diff(dim=2).nan_to_num(0)
    errors = errors.where(gaps > 1e-5 * s.range[..., None], IMPOSSIBLE)
    cut = ((gaps / s.range[..., None] + 0.02).log() - 2.5 * errors).argmax(2, keepdim=True)
    errors, if_rising, gap, low = (each.gather(2, cut)[..., 0] for each in (errors, if_rising, gaps, values))

    steadier = s.deviation.amin(2)
    margin, clarity = _margins(gap, s.range, s.resolution)
    traits = Traits(
        margin,
        clarity,
        variety=((steadier / s.range + 0.03) * (steadier / s.resolution + 0.2)).log(),
        absences=missing.sum(1).log1p(),
        threshold=1.0,
    )
    sign = torch.where(if_rising <= errors, 1.0, -1.0)
    slot = torch.arange(gap.shape[1], device=gap.device).expand_as(gap)
    ones, threshold = torch.ones_like(gap), (low + gap / 2).nan_to_num(0)
    slot, sign, threshold, gap = (each[..., None].expand(-1, -1, 2) for each in (slot, sign, threshold, gap))
    errors = (errors + missing.amin(1)).where(present.amin(1) > 0, IMPOSSIBLE)
    if_absent = (missing[:, 0] - missing[:, 1]).round(decimals=2).sign()
    return Candidates(slot, sign, threshold, gap, ones, if_absent, errors, s.log_prior, _stacked(traits, ones))


def conjunctions(s: Shortlist, side: int) -> tuple[Candidates, Candidates]:
    """Intervals and two-part rules: two conditions that both hold on `side`, and that each rule some others out."""
    own, others = (weights[:, None] for weights in s.sides.unbind(1)[::side])  # [B, 1, S]
    signed, count = torch.cat([s.values, -s.values], 1), s.values.shape[1]  # [B, 2K, S] conditions "at least"
    ranked = signed.nan_to_num(-torch.inf).where(own > 0, torch.inf)
    spared = (own > 0).sum(2, keepdim=True) // EXCEPTIONS
    bound = ranked.sort(2).values.gather(2, spared.expand(-1, 2 * count, 1)) if spared.any() else ranked.amin(2, True)
    spread, resolution, log_prior = (each.repeat(1, 2) for each in (s.range, s.resolution, s.log_prior))
    shortfall = ((bound - signed) / spread[..., None]).nan_to_num(ABSENT_MARGIN, neginf=0).clamp_min(0)
    shortfall = shortfall * bound.isfinite()  # how far each support is from meeting each condition

    def joined(pairs: Tensor, form: str) -> Candidates:
        def of(tensor: Tensor) -> Tensor:  # [B, 2K, ...] to [B, R, 2, ...]
            return tensor[torch.arange(len(pairs), device=pairs.device)[:, None, None], pairs]

        first, second = of(shortfall).unbind(2)
        fails = torch.maximum(first, second) > 1e-5
        errors = torch.where(fails, own, others).sum(2)
        answers = torch.stack([first >= second, first < second], 2) & (fails & (others > 0))[:, :, None]
        share = torch.stack([first, second], 2).where(answers, 1).amin(3)  # each answers for those that it misses most
        alone = (((a > 1e-5) & (b <= 1e-5)).mul(others).sum(2) for a, b in ((first, second), (second, first)))
        needed = torch.minimum(*alone)
        gap = share * of(spread)
        margin, clarity = (each.sum(2) for each in _margins(gap, of(spread), of(resolution)))
        absences = of(signed.isnan().mul(own + others).sum(2)).sum(2).log1p()
        traits = Traits(margin, clarity, absences=absences, **{form: 1.0})
        sign = torch.where(pairs < count, 1.0, -1.0)
        threshold = sign * (of(bound)[..., 0].nan_to_num(0, 0, 0) - gap / 2)
        prior = of(log_prior).sum(2) if form == "two_part" else of(log_prior)[..., 0]
        errors, ones = errors.where(needed > 0, IMPOSSIBLE), torch.ones_like(errors)
        slot = pairs % count
        return Candidates(slot, sign, threshold, gap, side * ones, -ones, errors, prior, _stacked(traits, ones))

    slots = torch.arange(count, device=signed.device).expand(len(signed), -1)
    ruled_out = ((shortfall > 1e-5) * others).sum(2)
    clearly = (torch.tanh(4 * shortfall * spread[..., None] / (spread + 2 * resolution)[..., None]) * others).sum(2)
    is_partial = ruled_out < 0.99 * others.sum(2)
    best = (clearly + log_prior / 2).where(is_partial, -torch.inf).topk(min(PAIRED, 2 * count)).indices
    a, b = torch.triu_indices(best.shape[1], best.shape[1], 1, device=best.device)
    two_part = joined(torch.stack([best[:, a], best[:, b]], 2), "two_part")
    on_one_channel = two_part.slot[..., 0] == two_part.slot[..., 1]
    intervals = joined(torch.stack([slots, slots + count], 2), "interval")
    return intervals, two_part._replace(errors=two_part.errors.where(~on_one_channel, IMPOSSIBLE))


def _margins(gap: Tensor, spread: Tensor, resolution: Tensor) -> tuple[Tensor, Tensor]:
    """A gap's `margin` and `clarity`."""
    return (gap / spread + 0.02).log(), (gap / (gap + resolution) + 0.02).log()


def _stacked(traits: Traits, like: Tensor) -> Tensor:
    return torch.stack([torch.as_tensor(each, device=like.device).expand_as(like) for each in traits], -1)
