"""What is kept of an image: a vector for the whole, and perhaps one for each of some regions, a byte a channel."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import ctx_ops

CHUNK = 32  # images whose regions are expanded at a time, which keeps them in the processor's cache


class Regions(NamedTuple):
    """The regions' unit features along a layout's basis: levels times steps."""

    levels: Tensor  # [N, R, C] int8
    steps: Tensor  # [N, R]

    @classmethod
    def of(cls, values: Tensor) -> "Regions":
        """The reverse of `expanded`."""
        steps = values.abs().amax(-1).clamp_min(1e-12) / 127
        return cls((values / steps[..., None]).round().to(torch.int8), steps)

    def expanded(self) -> Tensor:
        """[N, R, C]"""
        return self.levels * self.steps[..., None]

    def read(self, directions: Tensor) -> Tensor:
        """[K, N, R]: each region along directions [K, C]."""
        parts = [directions @ levels.float().flatten(0, 1).T for levels in self.levels.split(CHUNK)]
        return torch.cat(parts, 1).view(len(directions), *self.steps.shape).mul_(self.steps)

    def best(self, directions: Tensor) -> Tensor:
        """[N, K]: the highest reading among an image's regions, along each of directions [K, C]."""
        return ctx_ops.best_readings(self.levels, self.steps, directions)

    def packed(self) -> Tensor:
        """[N, R (C + 4)] bytes."""
        return torch.cat([part.flatten(1).contiguous().view(torch.uint8) for part in self], 1)


@dataclass(frozen=True, eq=False)
class RegionLayout:
    """The regions that a backbone describes. They take R (C + 4) bytes an image."""

    boxes: Tensor  # [R, 4] left, top, right and bottom, as shares of the upright picture
    basis: Tensor  # [D, C] orthonormal axes of the features, along which regions are kept

    @cached_property
    def key(self) -> str:
        """Stored regions are filed under it."""
        return hashlib.sha256(b"".join(part.numpy().tobytes() for part in (self.boxes, self.basis))).hexdigest()[:16]

    @property
    def bytes_per_image(self) -> int:
        return len(self.boxes) * (self.basis.shape[1] + 4)

    def compress(self, features: Tensor) -> Regions:
        """From the regions' raw features [N, R, D]."""
        return Regions.of(F.normalize(features, dim=-1) @ self.basis.to(features.device))

    def unpack(self, packed: Tensor) -> Regions:
        """The reverse of `Regions.packed`."""
        count, width = len(self.boxes), self.basis.shape[1]
        levels, steps = packed.split([count * width, 4 * count], 1)
        steps = steps.flatten().clone().view(torch.float32).view(-1, count)
        return Regions(levels.view(torch.int8).unflatten(1, (count, width)), steps)


class Features(NamedTuple):
    """What one backbone says of N images."""

    vectors: Tensor  # [N, D] fp32, raw
    regions: Regions | None = None

    @property
    def size(self) -> int:
        return len(self.vectors)

    def unit(self) -> Tensor:
        return F.normalize(self.vectors, dim=1)

    def take(self, rows: Tensor | slice | list[int]) -> "Features":
        def of(part: Tensor) -> Tensor:  # indexing copies a byte at a time, which is twice as slow
            return part.index_select(0, rows) if isinstance(rows, Tensor) and rows.dtype == torch.long else part[rows]

        return Features(of(self.vectors), self.regions and Regions(*map(of, self.regions)))

    @staticmethod
    def join(parts: Sequence["Features"]) -> "Features":
        """With regions only if every image has them."""
        parts = [part for part in parts if part.size] or parts[:1]
        vectors, regions = torch.cat([part.vectors for part in parts]), [part.regions for part in parts if part.regions]
        if len(regions) < len(parts):
            return Features(vectors)
        return Features(vectors, Regions(*map(torch.cat, zip(*regions, strict=True))))
