"""Predictions, best first."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from ctx_core.concepts.copying import Destination, Ranked
from ctx_core.concepts.decisions import Decisions
from ctx_core.concepts.entries import Entries
from ctx_core.errors import CtxError
from ctx_core.hooks import PROJECT
from ctx_core.images import Region, Skipped
from ctx_core.storage.digests import unpack_digests

AT_ONCE = 1024  # predictions that are made from the columns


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

    def __init__(
        self, labels: Sequence[str], yes_or_no: bool, entries: Entries, decisions: Decisions, tags: Tensor | None = None
    ) -> None:
        """`tags` [N, C] are the probabilities of the last C labels."""
        self.labels, self.yes_or_no = labels, yes_or_no
        self.tags: Sequence[str] = () if tags is None else labels[-tags.shape[1] :]  # the concepts of a folder
        self.threshold = 0.5  # the probability above which a tag fits
        self.verdict: Verdict | None = None
        self.skipped: list[Skipped] = []
        self.library: set[str] = set()  # the folders that were searched
        self._label_next: list[Prediction] = []
        self._entries, self._decisions, self._tags = entries, decisions, tags
        self._order = _best_first(decisions, entries.frames)
        self._matches = self._order[decisions.match[self._order]]
        self._unfamiliar = self._order[entries.unfamiliar.rows[self._order]]
        self.n_matches, self.n_unfamiliar = len(self._matches), len(self._unfamiliar)
        self.n_videos = len(entries.frames)

    def __len__(self) -> int:
        return len(self._order)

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
        return self.at(_first(self._order, count))

    def matches(self, count: int | None = None) -> Iterator[Prediction]:
        """Those that match, best first."""
        return self.at(_first(self._matches, count))

    def unfamiliar(self, count: int | None = None) -> Iterator[Prediction]:
        """Those unlike every example, best first."""
        return self.at(_first(self._unfamiliar, count))

    def at(self, rows: Tensor) -> Iterator[Prediction]:
        """The predictions for these rows of the entries."""
        for some in rows.split(AT_ONCE):
            yield from self._predictions(some)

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
        rows = self._order.sort().values
        digests = (each for some in rows.split(AT_ONCE) for each in unpack_digests(self._entries.digests.rows[some]))
        ranked = (
            Ranked(each.path, digest if each.time is None else None, subfolders(each) if each.match else [])
            for digest, each in zip(digests, self.at(rows), strict=True)
        )
        destination.note_leftovers(ranked, by_class=not self.yes_or_no)
        return outcome

    def _predictions(self, rows: Tensor) -> list[Prediction]:
        entries, (logit, label, match, _) = self._entries, self._decisions.take(rows)
        labels, flags = [self.labels[index] for index in label.tolist()], (match, entries.unfamiliar.rows[rows])
        columns = entries.paths(rows), labels, logit.double().sigmoid().tolist(), *(each.tolist() for each in flags)
        predictions = list(map(Prediction, *columns))
        for index, (time,) in _present(entries.times.rows[rows, None]):
            predictions[index].time = time
        for index, sides in _present(entries.regions.rows[rows]):
            predictions[index].region = Region(*sides)
        if self._tags is not None:
            for each, chances in zip(predictions, self._tags[rows], strict=True):
                # Each tag of a video may be seen in another frame.
                best = chances if each.time is None else self._tags[entries.frames[each.path]].amax(0)
                each.tags = dict(zip(self.tags, best.tolist(), strict=True))
        return predictions


def _first(rows: Tensor, count: int | None) -> Tensor:
    return rows if count is None or count < 0 else rows[:count]


def _best_first(decisions: Decisions, frames: Mapping[str, list[int]]) -> Tensor:
    """The rows by falling logit. Of a video's frames one stays: the best that matches, or else the best."""
    shown = torch.ones_like(decisions.match)
    for rows in map(torch.tensor, frames.values()):
        shown[rows] = False
        rivals = rows[matched] if (matched := decisions.match[rows]).any() else rows
        shown[rivals[decisions.logit[rivals].argmax()]] = True
    order = decisions.logit.argsort(descending=True, stable=True)
    return order[shown[order]]


def _present(values: Tensor) -> Iterator[tuple[int, list[float]]]:
    """The rows of values [N, K] that are not NaN, with their positions."""
    positions = (~values[:, 0].isnan()).nonzero()[:, 0]
    return zip(positions.tolist(), values[positions].tolist(), strict=True)
