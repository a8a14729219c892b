"""Predictions, best first. They wait in a temporary file, so their number does not matter to memory."""

import os
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from ctx_core.concepts.copying import Destination, Ranked
from ctx_core.concepts.decisions import Decisions
from ctx_core.errors import CtxError
from ctx_core.images import ImageRef, Skipped

SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE predictions (path BLOB, label INT, probability REAL, matched INT, unfamiliar INT, logit REAL, digest BLOB);
"""
LISTED = "path, label, probability, matched, unfamiliar"


class Prediction(NamedTuple):
    """What is said of one image."""

    path: str  # of an image from memory, `images#` and its position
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
        self.library: set[str] = set()  # the folders that were searched
        self.n_matches = self.n_unfamiliar = self._count = 0
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(SCHEMA)
        weakref.finalize(self, self._db.close)

    def add(
        self, images: Sequence[ImageRef], digests: Sequence[bytes], decisions: Decisions, unfamiliar: Tensor
    ) -> None:
        logit = decisions.logit.cpu().double()  # not every device has float64
        columns = [column.tolist() for column in (decisions.label, logit.sigmoid(), decisions.match, unfamiliar, logit)]
        rows = zip([os.fsencode(image.path) for image in images], *columns, digests, strict=True)
        with _enough_room():
            self._db.executemany("INSERT INTO predictions VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        self._count += len(images)
        self.n_matches += int(decisions.match.sum())
        self.n_unfamiliar += int(unfamiliar.sum())

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Prediction]:
        return self.top(None)

    def top(self, count: int | None) -> Iterator[Prediction]:
        """The best `count`, or all."""
        return self._select("1", count)

    def matches(self, count: int | None = None) -> Iterator[Prediction]:
        """Those that match, best first."""
        return self._select("matched", count)

    def unfamiliar(self, count: int | None = None) -> Iterator[Prediction]:
        """Those unlike every example, best first."""
        return self._select("unfamiliar", count)

    def at(self, row: int) -> Prediction:
        """The prediction that was added at this position."""
        return next(self._select(f"rowid = {row + 1:d}", 1))

    def copy_to(self, folder: str | Path, count: int | None = None) -> tuple[int, list[Skipped]]:
        """Copies the best `count` matches, or all, into `folder`; classes each get a subfolder.

        Nothing is moved, overwritten or deleted. Returns how many files are new, and those that could not be read.
        """
        destination = Destination(Path(folder), self.library)
        outcome = destination.copy((match.path, self._subfolder(match.label)) for match in self.matches(count))
        ranked = (
            Ranked(os.fsdecode(path), digest, self._subfolder(self.labels[label]), match == 1)
            for path, digest, label, match in self._db.execute("SELECT path, digest, label, matched FROM predictions")
        )
        destination.note_leftovers(ranked, by_class=not self.yes_or_no)
        return outcome

    def _subfolder(self, label: str) -> str | None:
        return None if self.yes_or_no else label

    def _select(self, condition: str, count: int | None) -> Iterator[Prediction]:
        query = f"SELECT {LISTED} FROM predictions WHERE {condition} ORDER BY logit DESC, rowid LIMIT ?"
        limit = -1 if count is None or count >= self._count else count
        with _enough_room():
            for path, label, probability, match, unfamiliar in self._db.execute(query, (limit,)):
                yield Prediction(os.fsdecode(path), self.labels[label], probability, match == 1, unfamiliar == 1)


@contextmanager
def _enough_room() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise CtxError(
            f"Cannot keep the ranking in a temporary file ({error}). Set TMPDIR to another folder."
        ) from error
