"""The part of a library that has been read. It never changes, so any thread may hold on to one."""

import os
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ctx_core.concepts.batches import SAMPLE
from ctx_core.concepts.library import Library
from ctx_core.images import ImageRef
from ctx_core.labelling.questions import centred, choose
from ctx_core.regions import Features
from ctx_core.storage.digests import rows_by


class Shelf:
    def __init__(self, library: Library) -> None:
        self.library, self.rows = library, rows_by(library.digests)
        self.centre = centre_of(library.features)

    def __len__(self) -> int:
        return len(self.library)

    def first_rows(self, digests: Iterable[bytes]) -> list[int]:
        """One for each that is here."""
        return [self.rows[digest][0] for digest in digests if digest in self.rows]

    def files(self, digest: bytes) -> Sequence[ImageRef]:
        return [self.library.images[row] for row in self.rows.get(digest, ())]

    def features(self, digests: Iterable[bytes]) -> Features:
        return self.library.features.take(self.first_rows(digests))

    def questions(self, worth: Tensor | None, answered: Tensor, count: int) -> list[bytes]:
        """By the log `worth` [N] of each row, or else at random; and unlike those `answered` [S, D]."""
        if worth is None:
            worth = torch.rand(len(self), generator=torch.Generator().manual_seed(len(answered))) / 100
        rows = choose(worth, self._directions, answered, count, self._exists)
        return [self.library.digests[row] for row in rows]

    def _directions(self, rows: Tensor) -> Tensor:
        return centred(self.library.features.vectors[rows], self.centre)

    def _exists(self, row: int) -> bool:
        return os.path.exists(self.library.images[row].path)


def centre_of(features: Features) -> Tensor:
    """[D]: the mean unit feature of the first images, which are a fair sample."""
    return Features(features.vectors[:SAMPLE]).unit().mean(0)
