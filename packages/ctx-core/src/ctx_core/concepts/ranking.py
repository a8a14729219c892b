"""Predictions, best first. They wait in a temporary file, so their number does not matter to memory."""

import os
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from ctx_core.concepts.copying import copy_into
from ctx_core.concepts.judges import Verdicts
from ctx_core.errors import CtxError
from ctx_core.images import ImageRef, Skipped

SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE predictions (path BLOB, label INT, probability REAL, matched INT, unfamiliar INT, logit REAL);
"""


class Prediction(NamedTuple):
    path: str
    label: str  # "positive" or "negative"; or the likeliest class
    probability: float  # of being positive; or of that class
    match: bool  # positive; with several classes, always
    unfamiliar: bool  # unlike every example, so the probability means little


class Ranking:
    """Iterate over it for every prediction, as often as you like."""

    def __init__(self, labels: Sequence[str], yes_or_no: bool) -> None:
        self.labels, self.yes_or_no = labels, yes_or_no
        self.skipped: list[Skipped] = []
        self.label_next: list[Prediction] = []  # the images whose labels would teach the most
        self.n_matches = self.n_unfamiliar = self._count = 0
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(SCHEMA)
        weakref.finalize(self, self._db.close)

    def add(self, images: Sequence[ImageRef], verdicts: Verdicts, unfamiliar: Tensor) -> None:
        columns = verdicts.label, verdicts.logit.double().sigmoid(), verdicts.match, unfamiliar, verdicts.logit
        rows = zip([os.fsencode(image.path) for image in images], *(c.tolist() for c in columns), strict=True)
        with _enough_room():
            self._db.executemany("INSERT INTO predictions VALUES (?, ?, ?, ?, ?, ?)", rows)
        self._count += len(images)
        self.n_matches += int(verdicts.match.sum())
        self.n_unfamiliar += int(unfamiliar.sum())

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Prediction]:
        return self.top(None)

    def top(self, count: int | None) -> Iterator[Prediction]:
        return self._select("1", count)

    def matches(self, count: int | None = None) -> Iterator[Prediction]:
        return self._select("matched", count)

    def unfamiliar(self, count: int | None = None) -> Iterator[Prediction]:
        return self._select("unfamiliar", count)

    def at(self, row: int) -> Prediction:
        """The prediction that was added at this position."""
        return next(self._select(f"rowid = {row + 1:d}", 1))

    def copy_to(self, folder: str | Path, count: int | None = None) -> tuple[int, list[Skipped]]:
        """Copies the best `count` matches, or all, into `folder`; classes each get a subfolder.

        Nothing is moved or overwritten. Returns how many files are new there, and those that could not be read.
        """
        matches = ((match.path, None if self.yes_or_no else match.label) for match in self.matches(count))
        return copy_into(Path(folder), matches)

    def _select(self, condition: str, count: int | None) -> Iterator[Prediction]:
        query = f"SELECT * FROM predictions WHERE {condition} ORDER BY logit DESC, rowid LIMIT ?"
        limit = -1 if count is None or count >= self._count else count
        with _enough_room():
            for path, label, probability, match, unfamiliar, _ in self._db.execute(query, (limit,)):
                yield Prediction(os.fsdecode(path), self.labels[label], probability, match == 1, unfamiliar == 1)


@contextmanager
def _enough_room() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise CtxError(
            f"Cannot keep the ranking in a temporary file ({error}). Set TMPDIR to another folder."
        ) from error
