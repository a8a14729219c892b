"""Which photos to ask about: those worth most, unlike each other, and no near copy of one that was asked before."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

POOL = 8  # times as many photos are considered as are asked about
NEAR_COPY = 0.86  # the cosine about the library's mean from which two photos are taken for one
VARIETY = 1.0  # the weight of the log distance to the nearest photo of the batch


def centred(vectors: Tensor, centre: Tensor) -> Tensor:
    """[N, D] unit directions from the mean of the library's unit features."""
    return F.normalize(F.normalize(vectors, dim=1) - centre, dim=1)


def copy_groups(directions: Tensor, labels: Tensor) -> Tensor:
    """[S]: for each example, the first of its class that is a near copy of it."""
    same = (directions @ directions.T > NEAR_COPY) & (labels[:, None] == labels)
    return same.fill_diagonal_(True).byte().argmax(1) if len(labels) else labels


def choose(
    worth: Tensor, directions: Callable[[Tensor], Tensor], asked: Tensor, count: int, exists: Callable[[int], bool]
) -> list[int]:
    """Greedily, from the log `worth` [N] of each row, the `directions` of any rows, and those [S, D] `asked` before."""
    pool, unit, looked = torch.empty(0, dtype=torch.long), asked[:0], 0
    while len(pool) < POOL * count and looked < len(worth):  # a long burst may fill the first look
        rows = worth.topk(min(len(worth), 4 * looked + 2 * POOL * count + len(asked))).indices[looked:]
        looked, own = looked + len(rows), directions(rows)
        new = (own @ asked.T <= NEAR_COPY).all(1) & worth[rows].isfinite()
        pool, unit = torch.cat([pool, rows[new]]), torch.cat([unit, own[new]])
    left, nearest, picked = worth[pool].float(), torch.zeros(len(pool)), list[int]()
    while len(picked) < count and left.isfinite().any():
        best = int((left + VARIETY * (1 - nearest).clamp_min(1e-6).log()).argmax())
        left[best] = -math.inf
        if exists(row := int(pool[best])):
            picked.append(row)
            nearest = nearest.maximum(unit @ unit[best])
            left[nearest > NEAR_COPY] = -math.inf
    return picked
