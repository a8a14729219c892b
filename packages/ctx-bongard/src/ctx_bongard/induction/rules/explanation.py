"""From a posterior over many rules to a few distinct ones, in words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_bongard.induction.rules.posterior import Posterior
from ctx_core.backbones import Channel

MOST_RULES = 8
PLAINNESS = 0.75  # A rule to be told to a person is chosen with this much more of its log prior.
CREDIBLE = 0.4  # the least confidence of a rule that is worth stating
UNLIKE, ALIKE = 0.5, 0.95  # correlations at which two rules lend each other nothing, and are one rule


class Condition(NamedTuple):
    """That a channel's value lies between two bounds, one of which may be infinite."""

    channel: int
    low: float
    high: float


class Rule(NamedTuple):
    """What the left, or positive, side has, and what the right has."""

    left: str
    right: str
    confidence: float  # the probability that it is the true rule, or comes to the same
    exceptions: Sequence[int] = ()  # supports that it gets wrong
    conditions: Sequence[Condition] = ()  # all hold on one side, and not all on the other; none for a rule in words
    holds_on_left: bool = True
    if_absent: bool = False  # whether a condition holds where its channel does not apply

    @property
    def credible(self) -> bool:
        return self.confidence >= CREDIBLE

    def __str__(self) -> str:
        """With `two` for `two figures`, after `one figure`."""
        number, _, noun = self.right.rpartition(" ")
        is_number = number not in ("", "no") and not number.startswith(("the", "every", "some"))
        is_count = len(self.conditions) == 1 and is_number
        is_repeated = is_count and noun.rstrip("s") == self.left.rpartition(" ")[2].rstrip("s") and " " not in number
        return f"left: {self.left}; right: {number if is_repeated else self.right}"


def explain(posterior: Posterior, support: Tensor, labels: Tensor, channels: Sequence[Channel]) -> list[Rule]:
    """From the posterior of one episode: support [S, D] and labels [S] of 1 and 0."""
    wrong = (posterior.votes(support[None])[0].T > 0) != labels.bool()  # [R, S]
    rules = Posterior(*(each[0] for each in posterior))
    values = support.T[rules.channel]  # [R, 2, S]
    likeness = _likeness(rules, values)
    confidence = ((likeness - UNLIKE) / (ALIKE - UNLIKE)).clamp(0, 1).square() @ rules.probability
    log_priors = [sum(math.log(channels[c].prior) for c in set(pair)) for pair in rules.channel.tolist()]
    merit = rules.probability.log() + PLAINNESS * values.new_tensor(log_priors) + confidence.log()

    found: dict[str, Rule] = {}
    is_open = rules.probability > 1e-6
    while is_open.any() and len(found) < MOST_RULES:
        best = int(merit.where(is_open, -torch.inf).argmax())
        one = Posterior(*(each[best] for each in rules))
        rule = _worded(one, values[best], labels, wrong[best], channels, float(confidence[best]))
        found.setdefault(str(rule), rule)
        is_open &= likeness[best] < 0.999
        is_open[best] = False
    return list(found.values())


def _likeness(rules: Posterior, values: Tensor) -> Tensor:
    """[R, R] the correlation between how far the supports lie from two rules' boundaries."""
    applies = values != rules.absent[..., None]
    distance = ((values - rules.threshold[..., None]) * rules.sign[..., None]).where(applies, 0)
    distance = distance / distance.abs().amax(2, keepdim=True).clamp_min(1e-9)
    distance = distance.where(applies, rules.if_absent[:, None, None] / 2).amin(1) * rules.side[:, None]
    unit = F.normalize(distance - distance.mean(1, keepdim=True), dim=1)
    return unit @ unit.T


def _worded(
    rule: Posterior, values: Tensor, labels: Tensor, wrong: Tensor, channels: Sequence[Channel], confidence: float
) -> Rule:
    """Of one rule, with the `values` [2, S] of its channels."""
    bounds: dict[int, tuple[float, float]] = {}
    halves = zip(rule.channel.tolist(), rule.sign.tolist(), rule.threshold.tolist(), strict=True)
    for channel, sign, threshold in halves:
        low, high = bounds.get(channel, (-math.inf, math.inf))
        bounds[channel] = (threshold, high) if sign > 0 else (low, threshold)
    conditions = [Condition(channel, *between) for channel, between in bounds.items()]
    on_left = bool(rule.side > 0)
    own = labels.bool() == on_left

    def words(slot: int, low: float, high: float, among: Tensor) -> str:
        channel, seen = channels[conditions[slot].channel], values[slot, among & ~wrong].tolist()
        applying = [value for value in seen if value != channel.absent]
        return channel.describe(low, high, applying) + " (where that applies)" * (len(applying) < len(seen))

    holding = ", and ".join(words(slot, low, high, own) for slot, (_, low, high) in enumerate(conditions))
    _, low, high = conditions[0]
    if len(conditions) > 1 or math.isfinite(high - low):
        failing = "not both" if len(conditions) > 1 else "otherwise"
    else:
        failing = words(0, *((high, math.inf) if math.isinf(low) else (-math.inf, low)), ~own)
    left, right = (holding, failing) if on_left else (failing, holding)
    return Rule(left, right, confidence, wrong.nonzero()[:, 0].tolist(), conditions, on_left, bool(rule.if_absent > 0))
