"""The library's photos as a person is shown them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ctx_core.concepts.library import Library
from ctx_core.images import Region
from ctx_core.labelling.answers import WITHDRAWN
from ctx_core.labelling.learner import Result


class Photo(NamedTuple):
    """One file, what the user said of it, and what the concept says."""

    id: str  # of its content, so it is the same in every session, and for every copy
    path: str
    answer: str  # empty if there is none
    label: str | None = None  # "yes", "no", a class or "none"; None until there is a concept
    probability: float | None = None
    match: bool = False
    region: Region | None = None  # the part that matches best


class Photos(Sequence[Photo]):
    """Any number of them, in order. Only those that are read cost anything, so take slices."""

    def __init__(
        self, rows: Tensor, library: Library | None, result: Result | None, answers: Mapping[bytes, str]
    ) -> None:
        self._rows, self._library, self._result, self._answers = rows, library, result, answers

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self._rows[index].reshape(-1).tolist()
        regions = self._result.regions(rows).tolist() if self._result else [[math.nan]] * len(rows)
        photos = list(map(self._photo, rows, regions))
        return photos if isinstance(index, slice) else photos[0]

    def _photo(self, row: int, region: list[float]) -> Photo:
        assert self._library
        digest = self._library.digests[row]
        photo = Photo(digest.hex(), self._library.images[row].path, self._answers.get(digest, WITHDRAWN))
        if not (result := self._result):
            return photo
        logit, label, match, _ = (column[row] for column in result.decisions)
        return photo._replace(
            label=result.labels[label],
            probability=float(logit.sigmoid()),
            match=bool(match),
            region=None if math.isnan(region[0]) else Region(*region),
        )
