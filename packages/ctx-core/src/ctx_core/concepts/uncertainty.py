"""Uncertainty sampling: which images are most worth labelling next."""

import functools
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional as F

CHOSEN, POOL = 8, 5  # how many are picked, and how many times more are considered
SKETCH = 32  # channels, which are enough to tell whether two images are alike


def sketch(features: Tensor) -> Tensor:
    """[N, SKETCH]: a random projection of features [N, D]."""
    return features @ _projection(features.shape[1])


def worth_labelling(
    margins: Tensor, features: Tensor, digests: Tensor, known: Collection[bytes], count: int = CHOSEN
) -> list[int]:
    """Rows near the boundary that are not `known`, from their margins [N], features or sketches, and digests [N, 16].

    They are picked greedily, by doubt p (1 - p) times the distance to the nearest one already picked.
    """
    pool: dict[bytes, int] = {}
    for row in margins.topk(min(len(margins), 50 * count + len(known)), largest=False).indices.tolist():
        if len(pool) < POOL * count and (digest := digests[row].numpy().tobytes()) not in known:
            pool[digest] = min(row, pool.get(digest, row))
    rows = sorted(pool.values())
    doubt = (F.logsigmoid(margins[rows]) + F.logsigmoid(-margins[rows])).clamp_min(-1e30)
    unit = F.normalize(features[rows], dim=1)
    distances, nearest, picked = (1 - unit @ unit.T).clamp_min(1e-9), torch.full((len(rows),), 2.0), []
    for _ in range(min(count, len(rows))):
        picked.append(best := int((doubt + nearest.log()).argmax()))
        doubt[best], nearest = -torch.inf, torch.minimum(nearest, distances[best])
    return [rows[index] for index in picked]


@functools.cache
def _projection(width: int) -> Tensor:
    return torch.randn(width, SKETCH, generator=torch.Generator().manual_seed(0))
