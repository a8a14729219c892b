"""Whether an image is like any of the examples."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

DEVIATIONS = 2.0
MOST_MEASURED = 1024  # examples
FURTHEST = 2.0  # no image is beyond this


def distance_to_nearest(features: Tensor, support: Tensor) -> Tensor:
    """[N]: 1 - the highest cosine between features [N, D] and support [S, D]."""
    lengths = torch.linalg.vector_norm(features, dim=1).clamp_min(1e-12)
    return 1 - (features @ F.normalize(support.to(features), dim=1).T).amax(1) / lengths


def ood_threshold(support: Tensor, groups: Tensor) -> float:
    """How far an image may be from every example: well beyond how far they are from their own nearest neighbours."""
    unit, some = F.normalize(support, dim=1), slice(None, None, math.ceil(len(support) / MOST_MEASURED))
    nearest = 1 - (unit[some] @ unit.T).masked_fill_(groups[some, None] == groups, -1).amax(1)
    # A few examples say little about the spread, so it is taken to be at least a tenth of the distance.
    spread = torch.maximum(nearest.std(), nearest.mean() / 10)
    return float(nearest.mean() + DEVIATIONS * spread)
