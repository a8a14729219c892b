"""Weighs rules by their evidence, and lets them vote."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ctx_bongard.induction.rules.episode import Shortlist
from ctx_bongard.induction.rules.search import Candidates, Traits

FEW = 12  # supports; among more, every gap is narrow, and errors say more than traits
KEPT = 96  # rules; the others together weigh next to nothing


class Constants(NamedTuple):
    """Fitted by bench/fit_rules.py, to the log loss on Bongard-Classic's odd problems and on generated scenes."""

    traits: Traits = Traits(2.75, 3.15, 0.62, -2.36, 6.35, 5.7, 6.83)
    slips: Tensor | float = 0.29  # a true rule's errors, and its successes, before any support is seen
    successes: Tensor | float = 3.57
    steepness: Tensor | float = 2.72  # of a vote, across half the gap
    blur: Tensor | float = 0.54  # resolutions that are added to half the gap
    boldness: Tensor | float = 2.44  # rules that agree by chance are as often wrong, so a majority means more


class Posterior(NamedTuple):
    """The likeliest rules of each episode, best first, in the form of `Candidates`."""

    channel: Tensor  # [B, R, 2]
    absent: Tensor  # [B, R, 2] the value that means that the channel does not apply
    sign: Tensor  # [B, R, 2]
    threshold: Tensor  # [B, R, 2]
    width: Tensor  # [B, R, 2] over which a vote turns
    side: Tensor  # [B, R]
    if_absent: Tensor  # [B, R]
    trust: Tensor  # [B, R] the size of its firmest vote
    probability: Tensor  # [B, R] What is left over is the probability that no rule of ours is the true one.

    @classmethod
    def of(cls, shortlist: Shortlist, rules: Candidates, constants: Constants) -> Self:
        """Evidence is a rule's prior, times how much likelier it makes the labels than coins do, times its traits."""
        size, slips, successes = shortlist.sides.sum((1, 2))[:, None], constants.slips, constants.successes
        errors = rules.errors.minimum(size / 2)
        fit = _log_beta(errors + slips, size - errors + successes) + size * math.log(2)
        fit = fit - _log_beta(*(torch.as_tensor(each).to(fit) for each in (slips, successes)))
        weights = torch.stack([torch.as_tensor(each).to(fit) for each in constants.traits])
        traits = rules.traits @ weights * (FEW / size).clamp_max(1).sqrt()
        evidence = (rules.log_prior + fit + traits).where(rules.errors < size / 2, -1e4)
        evidence, best = evidence.topk(min(KEPT, evidence.shape[1]))
        episode = torch.arange(len(best), device=best.device)[:, None]
        rules = Candidates(*(each[episode, best] for each in rules))
        channel, absent, resolution, deviation = (
            each[episode[..., None], rules.slot]
            for each in (shortlist.channel, shortlist.absent, shortlist.resolution, shortlist.deviation.mean(2))
        )
        rate = (rules.errors.minimum(size / 2) + slips / 4) / (size + slips / 4 + successes / 4)
        width = (rules.gap / 2 + constants.blur * resolution + 2 * rate[..., None] * deviation) / constants.steepness
        trust = torch.tanh(-rate.logit().clamp_max(0) / 2 / constants.boldness)
        probability = torch.cat([evidence, torch.zeros_like(size)], 1).softmax(1)[:, :-1]
        return cls(channel, absent, rules.sign, rules.threshold, width, rules.side, rules.if_absent, trust, probability)

    @classmethod
    def stored(cls, state: Mapping[str, Tensor], episodes: int, channels: int) -> Self:
        """From the tensors of a file, which are checked."""
        if set(state) != set(cls._fields):
            raise ValueError("its rules are incomplete")
        rules = cls(**state)
        shape = (episodes, rules.side.shape[-1])
        fits = [each.shape for each in rules] == [(*shape, 2)] * 5 + [shape] * 4 and rules.channel.dtype == torch.long
        if not (fits and ((rules.channel >= 0) & (rules.channel < channels)).all()):
            raise ValueError("its rules do not fit its features")
        return rules

    def votes(self, query: Tensor) -> Tensor:
        """[B, Q, R] from -1 to 1, for query [B, Q, D]."""
        values = query.gather(2, self.channel.flatten(1)[:, None].expand(-1, query.shape[1], -1)).unflatten(2, (-1, 2))
        holds = torch.tanh((values - self.threshold[:, None]) * (self.sign / self.width)[:, None])
        holds = holds.where(values != self.absent[:, None], self.if_absent[:, None, :, None])
        return holds.amin(3) * self.side[:, None]

    def logits(self, query: Tensor, constants: Constants) -> Tensor:
        """[B, Q]"""
        majority = (self.votes(query) * (self.trust * self.probability)[:, None]).sum(2)
        return 2 * constants.boldness * majority.atanh()


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()
