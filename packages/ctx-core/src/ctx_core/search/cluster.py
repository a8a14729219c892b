"""Parts a library's scores into the group that holds the positives, and the rest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.search.curve import BINS, histogram
from ctx_core.search.query import HeldOut

STEPS = 15  # of expectation-maximization
MOST_MEMBERS = 50  # the library's matches weigh as this many examples at most, so that the examples stay an anchor
LOGISTIC = math.pi / math.sqrt(3)


class Cluster(NamedTuple):
    """The library's scores as two groups: a normal one that holds the positives, and the rest."""

    centres: Tensor  # [B]
    counts: Tensor  # [B]
    log_odds: Tensor  # [B] of the first group
    mean: Tensor
    std: Tensor
    separation: Tensor  # the gap between the groups, over the root of their summed variances
    shortfall: Tensor  # how far its library members lie below the held-out positives, in standard deviations


def fit_cluster(scores: Tensor, held_out: HeldOut) -> Cluster:
    """Expectation-maximization on a histogram of the library's scores [N].

    Fair positives are draws from the concept's group. The rest has a logistic upper tail. Neither density is
    allowed to fall on the side that faces away from the other, so the odds rise with the score.
    """
    fair, asked = held_out.scores[held_out.fair], held_out.scores[held_out.positive & held_out.asked]
    every = torch.cat([scores, held_out.scores])
    x = torch.linspace(float(every.min()) - 0.01, float(every.max()) + 0.01, BINS)
    counts, known, count = histogram(scores, x), histogram(asked, x), len(fair)
    top = scores.topk(max(1, len(scores) // 50)).values.mean()
    start = (fair.sum() + 0.3 * top) / (count + 0.3)
    spread = (((fair - start).square().sum() + 1) / (max(count - 1, 0) + 2)).sqrt()
    member = (x > start - 1.2 * spread).float()
    for _ in range(STEPS):
        yes, no = member * counts + known, (1 - member) * counts + 1e-4
        capped = yes * MOST_MEMBERS / (yes.sum() + MOST_MEMBERS)
        mean = (capped @ x + fair.sum() + 0.01 * start) / (capped.sum() + count + 0.01)
        std = ((capped @ (x - mean).square() + (fair - mean).square().sum() + 0.5) / (capped.sum() + count + 2)).sqrt()
        middle = no @ x / no.sum()
        above = no * (x > middle)
        width = (above @ (x - middle).square() / above.sum().clamp_min(1e-3)).sqrt().clamp_min(0.05)
        u = LOGISTIC * (x - middle).clamp_min(0) / width
        concept = -((x - mean).clamp_max(0) / std).square() / 2 - (std * math.sqrt(2 * math.pi)).log()
        rest = F.logsigmoid(u) + F.logsigmoid(-u) + (LOGISTIC / width).log()
        log_odds = concept - rest + ((yes.sum() + 0.3) / (no.sum() + 0.3)).log()
        member = log_odds.sigmoid()
    yes = member * counts + known
    shortfall = ((start - (yes @ x + start) / (yes.sum() + 1)) / std).clamp(-2, 2) * count / (count + 2)
    return Cluster(x, counts, log_odds, mean, std, (mean - middle) / std.hypot(width), shortfall)
