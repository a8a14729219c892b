"""Predictions, best first. They wait in a temporary file, so their number does not matter to memory."""

import itertools
import math
import os
import sqlite3
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from ctx_core.concepts.copying import Destination, Ranked
from ctx_core.concepts.decisions import Decisions
from ctx_core.errors import CtxError
from ctx_core.hooks import PROJECT
from ctx_core.images import ImageRef, Region, Skipped

SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE added (
    path BLOB, digest BLOB, time REAL, unfamiliar INT, region BLOB,
    label INT, probability REAL, matched INT, logit REAL, tags BLOB
);
CREATE INDEX frames ON added (path, matched DESC, logit DESC) WHERE time NOT NULL;
CREATE VIEW predictions AS SELECT rowid AS position, * FROM added AS this WHERE time IS NULL OR rowid = (
    SELECT rowid FROM added WHERE time NOT NULL AND path = this.path ORDER BY matched DESC, logit DESC, rowid LIMIT 1
);
"""
LISTED = "path, label, probability, matched, unfamiliar, time, region, tags"


class _Fields(NamedTuple):
    path: str  # of an image from memory, `images#` and its position
    label: str  # "positive" or "negative"; or the likeliest class
    probability: float  # of being positive; or of that class
    match: bool  # positive; or of one of the classes
    unfamiliar: bool  # unlike every example, so the probability means little


class Prediction(_Fields):
    """What is said of one image or video. It unpacks into five fields, and has three more by name."""

    time: float | None = None  # of a video's best frame, in seconds
    region: Region | None = None  # the part that matches best, unless that is the whole
    tags: Mapping[str, float] = MappingProxyType({})  # the probability of each concept of a folder


class Verdict(Protocol):
    """How far to trust a ranking's matches."""

    @property
    def text(self) -> str: ...

    @property
    def summary(self) -> dict[str, Any]: ...


class Ranking:
    """Iterate over it for every prediction, as often as you like. A video counts once, by its best frame."""

    def __init__(self, labels: Sequence[str], yes_or_no: bool) -> None:
        self.labels, self.yes_or_no = labels, yes_or_no
        self.tags: Sequence[str] = ()  # the concepts of a folder
        self.threshold = 0.5  # the probability above which a tag fits
        self.verdict: Verdict | None = None
        self.skipped: list[Skipped] = []
        self.library: set[str] = set()  # the folders that were searched
        self.n_rows = 0  # added so far; each frame of a video is a row
        self._label_next: list[Prediction] = []
        self._counts: dict[str, int] = {}
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(SCHEMA)
        weakref.finalize(self, self._db.close)

    def add(
        self,
        images: Sequence[ImageRef],
        digests: Sequence[bytes],
        decisions: Decisions,
        unfamiliar: Tensor,
        regions: Tensor | None = None,
        tags: Tensor | None = None,
    ) -> None:
        """`regions` [N, 4] are as `Region`, or NaN. `tags` [N, C] are the probabilities of the last C labels."""
        paths, times = [os.fsencode(image.path) for image in images], [image.time for image in images]
        columns = paths, digests, times, unfamiliar.tolist(), _packed(regions, len(images))
        self._write(
            "INSERT INTO added VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *columns, *self._columns(decisions, tags)
        )
        self.n_rows += len(images)

    def revise(self, start: int, decisions: Decisions, tags: Tensor | None = None) -> None:
        """Replaces what was decided of the rows from `start` on, in the order of adding."""
        changes = "label = ?, probability = ?, matched = ?, logit = ?, tags = coalesce(?, tags)"
        rowids = range(start + 1, start + 1 + len(decisions.logit))
        self._write(f"UPDATE added SET {changes} WHERE rowid = ?", *self._columns(decisions, tags), rowids)

    def __len__(self) -> int:
        return self._count("1")

    @property
    def n_matches(self) -> int:
        return self._count("matched")

    @property
    def n_unfamiliar(self) -> int:
        return self._count("unfamiliar")

    @property
    def n_videos(self) -> int:
        return self._count("time NOT NULL")

    @property
    def label_next(self) -> list[Prediction]:
        """The images whose labels would teach the most. A video is never one, as it cannot be an example."""
        return self._label_next

    @label_next.setter
    def label_next(self, predictions: Sequence[Prediction]) -> None:
        self._label_next = [each for each in predictions if each.time is None]

    def __iter__(self) -> Iterator[Prediction]:
        return self.top(None)

    def top(self, count: int | None) -> Iterator[Prediction]:
        """The best `count`, or all."""
        return self._select("predictions", count)

    def matches(self, count: int | None = None) -> Iterator[Prediction]:
        """Those that match, best first."""
        return self._select("predictions WHERE matched", count)

    def unfamiliar(self, count: int | None = None) -> Iterator[Prediction]:
        """Those unlike every example, best first."""
        return self._select("predictions WHERE unfamiliar", count)

    def at(self, row: int) -> Prediction:
        """The prediction that was added at this position."""
        return next(self._select(f"(SELECT rowid AS position, * FROM added WHERE rowid = {row + 1:d})", 1))

    def fitting(self, match: Prediction) -> list[str]:
        """A match's label, and every other tag that fits it."""
        return list(dict.fromkeys([match.label, *(tag for tag, p in match.tags.items() if p > self.threshold)]))

    def copy_to(self, folder: str | Path, count: int | None = None) -> tuple[int, list[Skipped]]:
        """Copies the best `count` matches, or all, into `folder`; classes and tags each get a subfolder.

        Nothing is moved, overwritten or deleted. Returns how many files are new, and those that could not be read.
        """
        return self._fill(Destination(Path(folder), self.library), count)

    def link_to(self, folder: str | Path, count: int | None = None) -> tuple[int, list[Skipped]]:
        """As `copy_to`, with symbolic links."""
        return self._fill(Destination(Path(folder), self.library, links=True), count)

    def write_keywords(self, keyword: str | None = None, count: int | None = None) -> tuple[int, list[Skipped]]:
        """Adds `keyword`, or else their classes or tags, to the XMP sidecars of the best `count` matches, or of all.

        Nothing else in a sidecar changes. Returns how many were written, and those that were left alone.
        """
        from ctx_core.storage.sidecars import add_keywords, check_keyword

        if keyword is None and self.yes_or_no:
            raise CtxError("A yes-or-no concept has no name of its own. Give `keyword`.")
        for each in self.labels if keyword is None else [keyword]:
            check_keyword(each)
        return add_keywords((each.path, [keyword] if keyword else self.fitting(each)) for each in self.matches(count))

    def _repr_html_(self) -> str | None:
        """A contact sheet for notebooks, if a package that draws is installed."""
        views = metadata.entry_points(group=f"{PROJECT}.views", name="ranking")
        return next((view.load()(self) for view in views), None)

    def _fill(self, destination: Destination, count: int | None) -> tuple[int, list[Skipped]]:
        def subfolders(match: Prediction) -> Sequence[str | None]:
            return [None] if self.yes_or_no else self.fitting(match)

        outcome = destination.fill((each.path, name) for each in self.matches(count) for name in subfolders(each))
        rows = self._db.execute(f"SELECT digest, {LISTED} FROM predictions")
        everything = ((digest, self._prediction(*row)) for digest, *row in rows)
        ranked = (
            Ranked(each.path, digest if each.time is None else None, subfolders(each) if each.match else [])
            for digest, each in everything
        )
        destination.note_leftovers(ranked, by_class=not self.yes_or_no)
        return outcome

    def _columns(self, decisions: Decisions, tags: Tensor | None) -> list[Sequence[Any]]:
        if tags is not None:
            self.tags = self.labels[-tags.shape[1] :]
        logit = decisions.logit.cpu().double()  # not every device has float64
        columns = decisions.label, logit.sigmoid(), decisions.match, logit
        return [*(column.tolist() for column in columns), _packed(tags, len(logit))]

    def _write(self, statement: str, *columns: Sequence[Any]) -> None:
        self._counts.clear()
        with _enough_room():
            self._db.executemany(statement, zip(*columns, strict=True))

    def _count(self, condition: str) -> int:
        if condition not in self._counts:
            [[self._counts[condition]]] = self._db.execute(f"SELECT COUNT(*) FROM predictions WHERE {condition}")
        return self._counts[condition]

    def _select(self, source: str, count: int | None) -> Iterator[Prediction]:
        query = f"SELECT {LISTED} FROM {source} ORDER BY logit DESC, position LIMIT ?"
        limit = -1 if count is None or count >= self.n_rows else count
        with _enough_room():
            yield from itertools.starmap(self._prediction, self._db.execute(query, (limit,)))

    def _prediction(
        self,
        path: bytes,
        label: int,
        probability: float,
        match: int,
        unfamiliar: int,
        time: float | None,
        region: bytes | None,
        tags: bytes | None,
    ) -> Prediction:
        prediction = Prediction(os.fsdecode(path), self.labels[label], probability, match == 1, unfamiliar == 1)
        if time is not None:
            prediction.time = time
        if region and not math.isnan((sides := _unpacked(region))[0]):
            prediction.region = Region(*sides)
        if tags:
            chances = _unpacked(tags) if time is None else self._best_tags(path)
            prediction.tags = dict(zip(self.tags, chances, strict=True))
        return prediction

    def _best_tags(self, video: bytes) -> list[float]:
        """Each tag may be seen in another frame."""
        frames = self._db.execute("SELECT tags FROM added WHERE time NOT NULL AND path = ?", (video,))
        return np.max([_unpacked(tags) for (tags,) in frames], axis=0).tolist()


def _packed(rows: Tensor | None, count: int) -> Sequence[bytes | None]:
    return [None] * count if rows is None else [row.tobytes() for row in rows.float().numpy(force=True)]


def _unpacked(row: bytes) -> list[float]:
    return np.frombuffer(row, np.float32).tolist()


@contextmanager
def _enough_room() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise CtxError(
            f"Cannot keep the ranking in a temporary file ({error}). Set TMPDIR to another folder."
        ) from error
