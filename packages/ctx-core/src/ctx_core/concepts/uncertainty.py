"""Which images are most worth labelling next."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.concepts.batches import Batch

POOL, CHOSEN = 40, 8


class UncertaintySampler:
    """Keeps the images nearest the boundary that are not examples already, then picks ones unlike each other."""

    def __init__(self, known: Collection[bytes]) -> None:
        self.known = known
        self.pool: dict[bytes, tuple[float, int, Tensor]] = {}  # by content: margin, row and features

    def add(self, batch: Batch, margins: Tensor, first_row: int) -> None:
        limit = max(entry[0] for entry in self.pool.values()) if len(self.pool) == POOL else float("inf")
        margin_of, taken = margins.tolist(), 0
        for row in margins.argsort(stable=True).tolist():
            if taken == POOL or margin_of[row] >= limit:
                break
            if (digest := batch.digests[row]) not in self.known and digest not in self.pool:
                self.pool[digest], taken = (margin_of[row], first_row + row, batch.features[row].clone()), taken + 1
        self.pool = dict(sorted(self.pool.items(), key=lambda item: item[1][:2])[:POOL])

    def rows(self) -> list[int]:
        """Greedily, by doubt p (1 - p) times the distance to the nearest image already picked."""
        if not self.pool:
            return []
        margins, rows, features = zip(*self.pool.values(), strict=True)
        doubt = F.logsigmoid(torch.tensor(margins)) + F.logsigmoid(-torch.tensor(margins))
        unit = F.normalize(torch.stack(features), dim=1)
        distances, nearest, picked = (1 - unit @ unit.T).clamp_min(1e-9), torch.full((len(rows),), 2.0), []
        for _ in range(min(CHOSEN, len(rows))):
            picked.append(best := int((doubt + nearest.log()).argmax()))
            doubt[best], nearest = -torch.inf, torch.minimum(nearest, distances[best])
        return [rows[index] for index in picked]
