"""The two shapes a dataset takes, and the contract of a reader."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor

from ctx_core.backbones import BackboneId
from ctx_core.errors import CtxError
from ctx_core.images import ImageRef, Skipped

ROLES = ("train", "val", "test")


@dataclass
class Classes:
    """Each image has one class. Episodes are drawn at random."""

    names: list[str]
    labels: list[int]  # for each image, an index into `names`
    splits: list[str] | None = None  # for each image, one of `ROLES`, or "" for none; None leaves splitting to ctx

    def with_splits(self, train: Iterable[int], test: Iterable[int]) -> Self:
        """With these rows as its splits."""
        roles = dict.fromkeys(test, "test") | dict.fromkeys(train, "train")
        return replace(self, splits=[roles.get(row, "") for row in range(len(self.labels))])


class Problem(NamedTuple):
    """Indices of images. The last of each side is the query."""

    name: str
    positives: list[int]
    negatives: list[int]


@dataclass
class Problems:
    """Fixed Bongard problems. The split `train` trains, those starting with `val` validate, and the rest test."""

    splits: dict[str, list[Problem]]
    every_query: bool = False  # try every pair of a positive and a negative as the queries

    @staticmethod
    def role(split: str) -> str:
        return "train" if split == "train" else "val" if split.startswith("val") else "test"

    def with_role(self, role: str) -> dict[str, list[Problem]]:
        return {split: problems for split, problems in self.splits.items() if self.role(split) == role and problems}

    def rows(self) -> set[int]:
        """The images that some problem has."""
        return {row for split in self.splits.values() for each in split for row in each.positives + each.negatives}


@dataclass
class Dataset:
    """Images, and how they form episodes."""

    images: list[ImageRef]
    layout: Classes | Problems
    skipped: list[Skipped] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # how it was read, for the record
    facts: dict[str, Any] = field(default_factory=dict)  # JSON-able knowledge beyond labels, such as attributes
    published: bool = False  # a benchmark, whose protocol stands even where it has near copies
    default_backbone: str | None = None  # the name of one that suits its images, for when the user names none

    def take(self, rows: Sequence[int]) -> Self:
        """Only these images, in this order, and only the problems that they complete."""
        layout: Classes | Problems
        if isinstance(self.layout, Classes):
            labels, roles = self.layout.labels, self.layout.splits
            layout = Classes(self.layout.names, [labels[row] for row in rows], roles and [roles[row] for row in rows])
        else:
            new = {old: index for index, old in enumerate(rows)}
            splits = {
                split: [
                    Problem(name, [new[i] for i in positives], [new[i] for i in negatives])
                    for name, positives, negatives in problems
                    if all(i in new for i in positives + negatives)
                ]
                for split, problems in self.layout.splits.items()
            }
            layout = replace(self.layout, splits=splits)
        return replace(self, images=[self.images[row] for row in rows], layout=layout)

    def only(self, wanted: Callable[[str], bool]) -> Self:
        """Without the splits whose role (train, val or test) is not wanted, so that they are never encoded.

        Labelled images all stay, since a test image counts only if no other split has a copy of it.
        """
        if isinstance(self.layout, Classes):
            return self
        splits = {split: problems for split, problems in self.layout.splits.items() if wanted(Problems.role(split))}
        layout = replace(self.layout, splits=splits)
        return replace(self, layout=layout).take(sorted(layout.rows()))

    def without_test(self) -> Self:
        if isinstance(self.layout, Classes) and self.layout.splits:
            return self.take([row for row, role in enumerate(self.layout.splits) if role != "test"])
        return self.only(lambda role: role != "test")


@dataclass(kw_only=True)
class Embedded(Dataset):
    """A dataset with a row of features for each image."""

    features: Tensor  # [N, D] fp32
    digests: list[bytes]  # equal for images of equal content
    backbone: str | None = None  # with its fingerprint; None for features made elsewhere
    fingerprint: str | None = None
    encoded: int = 0  # how many images just went through the network
    from_files: bool = False  # whether `images` name pictures, rather than rows
    originals: list[bytes] | None = None  # equal for near copies, once they have been looked for

    @property
    def made_by(self) -> BackboneId:
        """The backbone of these features."""
        return BackboneId(self.backbone, self.fingerprint, self.features.shape[1])

    def take(self, rows: Sequence[int]) -> Self:
        digests, originals = [self.digests[i] for i in rows], self.originals and [self.originals[i] for i in rows]
        return replace(super().take(rows), features=self.features[list(rows)], digests=digests, originals=originals)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a dataset."""

    dataset: str | None = None  # a reader's name; None goes by the layout
    crop: bool = False  # use the annotated boxes instead of whole photos
    annotations: str = "auto"  # which annotation files, where a layout has several
    settings: Mapping[str, Any] = field(default_factory=dict)  # those of `Reader.settings`; a reader gets them all


class UnknownLayout(CtxError):
    """No reader recognises a path."""


class Reader(ABC):
    """Knows one layout on disk."""

    fallback = False  # chosen only when no other reader recognises the path
    settings: Mapping[str, bool | int | float | str] = {}  # options of its own, with their defaults

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """A quick look at names, which reads no images."""

    @abstractmethod
    def read(self, path: Path, options: ReadOptions) -> Dataset:
        """Lists the images, without reading them. Raise `CtxError` for a fault in the data."""


def problems_from(
    entries: Iterable[tuple[str, str, Sequence[ImageRef], Sequence[ImageRef]]], every_query: bool = False
) -> Dataset:
    """A dataset from (split, problem name, positives, negatives), listing each image once."""
    index: dict[ImageRef, int] = {}
    splits: dict[str, list[Problem]] = {}
    for split, name, *sides in entries:
        if min(map(len, sides)) < 2:
            raise CtxError(f"A side of the problem {name} has fewer than two images: it needs a support and a query.")
        positives, negatives = ([index.setdefault(image, len(index)) for image in side] for side in sides)
        splits.setdefault(split, []).append(Problem(name, positives, negatives))
    return Dataset(list(index), Problems(splits, every_query))
