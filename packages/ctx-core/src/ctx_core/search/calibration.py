"""Probabilities for one library. The cluster finds the cut but overrates its purity, so it is only one sign."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core.search.cluster import Cluster
from ctx_core.search.curve import BINS, Curve
from ctx_core.search.query import HeldOut

# Logistic regressions on `signs`, over the tuning concepts. bench/fit_search.py fits them anew.
WEIGHTS = {
    "tested": (-2.01, 1.23, -1.48, 0.34, 0.68, -0.96, 3.3, 0.44),
    "words": (-1.04, 0.65, -1.14, 0.3, 0.77),
    "untested": (-2.97, 1.02, -1.94, 0.98),
}
DOUBT, UNTESTED_DOUBT, FAINT_DOUBT = 1.2, 1.5, 2.0  # standard deviations of the error that all logits share
MOST_NEGATIVES = 16  # people choose hard ones, so given negatives count as this many at most


class Clues(NamedTuple):
    """What is known before the library's scores are."""

    held_out: HeldOut
    neighbourliness: float  # the neighbours' share of the ranker beyond the usual
    clarity: float  # how well the positives stand out from a generic background
    presence: tuple[float, float] | None  # of the words, if there are any


def signs(cluster: Cluster, clues: Clues) -> tuple[str, Tensor]:
    """Which regression applies, and its columns [B, K]: they say whether the group is the class, or only looks like it.

    A true group is tight, far out and well parted from the rest. Its members score as high as the held-out positives,
    neighbours helped to rank those, and they stand out from a generic background too. Or else the words fit it.
    """
    kind = "tested" if clues.held_out.fair.any() else "untested"
    columns = [1.0, (cluster.log_odds / 2).asinh(), cluster.std.log(), cluster.mean.clamp_min(0.3).log()]
    if kind == "tested":
        slope = (cluster.centres - cluster.mean).clamp(-3, 3) * cluster.separation.clamp_min(1).log()
        columns += [slope, cluster.shortfall, clues.neighbourliness, math.log(min(max(clues.clarity, 0.5), 8))]
    elif clues.presence is not None:
        kind = "words"
        columns += [clues.presence[0] + clues.presence[1] * cluster.centres]
    return kind, torch.stack([torch.as_tensor(column).expand(BINS) for column in columns], 1)


def calibrate(cluster: Cluster, clues: Clues) -> Curve:
    """From the cluster's `signs`. Then the remaining examples correct the error that all logits share.

    Answers to feedback were chosen for their scores, so they count through P(label | score), which that cannot bias.
    Given negatives were chosen for their label, so they count through p(score | no), which is P(no | score) / P(no).
    """
    (kind, columns), held_out = signs(cluster, clues), clues.held_out
    logits, library = columns @ torch.tensor(WEIGHTS[kind]), cluster.counts / cluster.counts.sum()
    doubt = FAINT_DOUBT if held_out.are_faint else DOUBT if kind == "tested" else UNTESTED_DOUBT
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
