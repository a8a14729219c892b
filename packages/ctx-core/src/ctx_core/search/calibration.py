"""Probabilities for one library. The cluster finds the cut but overrates its purity, so it is only one sign."""

import math

import torch
from torch import Tensor

from ctx_core.search.cluster import Cluster
from ctx_core.search.curve import BINS, Curve
from ctx_core.search.query import HeldOut

# Logistic regression on `signs`, by bench/fit_search.py: with a fair held-out positive, and without.
TESTED = (-2.01, 1.23, -1.48, 0.34, 0.68, -0.96, 3.3, 0.44)
UNTESTED = (-2.97, 1.02, -1.94, 0.98)
DOUBT = (1.2, 1.5)  # in those two cases, the standard deviation of the error that all of a library's logits share
MOST_NEGATIVES = 16  # people choose hard ones, so given negatives count as this many at most


def signs(cluster: Cluster, neighbourliness: float, clarity: float) -> Tensor:
    """[B, 8]: what says whether the group is the class, or only looks like it. The last four need held-out positives.

    A true group is tight, far out and well parted from the rest; its members score as high as the held-out positives;
    neighbours helped to rank those; and they stand out from a generic background too.
    """
    columns = [
        1.0,
        (cluster.log_odds / 2).asinh(),
        cluster.std.log(),
        cluster.mean.clamp_min(0.3).log(),
        (cluster.centres - cluster.mean).clamp(-3, 3) * cluster.separation.clamp_min(1).log(),
        cluster.shortfall,
        neighbourliness,
        math.log(min(max(clarity, 0.5), 8)),
    ]
    return torch.stack([torch.as_tensor(column).expand(BINS) for column in columns], 1)


def calibrate(cluster: Cluster, evidence: Tensor, held_out: HeldOut) -> Curve:
    """From the cluster and its `signs`. Then the remaining examples correct the error that all logits share.

    Answers to feedback were chosen for their scores, so they count through P(label | score), which that cannot bias.
    Given negatives were chosen for their label, so they count through p(score | no), which is P(no | score) / P(no).
    """
    weights, doubt = (TESTED, DOUBT[0]) if held_out.fair.any() else (UNTESTED, DOUBT[1])
    logits, library = evidence[:, : len(weights)] @ torch.tensor(weights), cluster.counts / cluster.counts.sum()
    shifts = torch.linspace(-4, 4, 81)[:, None] * doubt
    examples = Curve(cluster.centres, logits, 0.5, doubt)(held_out.scores).float() + shifts
    agreement = _believed(examples * (2 * held_out.positive - 1)).log()  # [shifts, S]
    given = agreement[:, ~held_out.positive & ~held_out.asked] - (_believed(-logits - shifts) @ library).log()[:, None]
    likelihood = agreement[:, held_out.asked].sum(1) + given.sum(1) / max(1, given.shape[1] / MOST_NEGATIVES)
    posterior = (likelihood - (shifts[:, 0] / doubt).square() / 2).softmax(0)
    shift = posterior @ shifts
    left = float(posterior @ (shifts[:, 0] - shift).square()) ** 0.5
    doubt = math.hypot(left, doubt / 2) / math.hypot(1, 1 / 2)  # the curve's shape stays in doubt
    return Curve(cluster.centres, logits + shift, float((logits + shift).sigmoid() @ library), doubt)


def _believed(logits: Tensor) -> Tensor:
    """One label in fifty is wrong."""
    return 0.02 + 0.96 * logits.sigmoid()
