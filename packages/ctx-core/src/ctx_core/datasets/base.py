"""The two shapes a dataset takes, and the contract of a reader."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor

from ctx_core.errors import CtxError
from ctx_core.images import ImageRef, Skipped
from ctx_core.registry import plugins

log = logging.getLogger(__name__)


@dataclass
class Classes:
    """Each image has one class. Episodes are drawn at random."""

    names: list[str]
    labels: list[int]  # for each image, an index into `names`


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


@dataclass
class Dataset:
    images: list[ImageRef]
    layout: Classes | Problems
    skipped: list[Skipped] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # how it was read, for the record
    facts: dict[str, Any] = field(default_factory=dict)  # JSON-able knowledge beyond labels, such as attributes

    def take(self, rows: Sequence[int]) -> Self:
        """Only these images, in this order, and only the problems that they complete."""
        layout: Classes | Problems
        if isinstance(self.layout, Classes):
            layout = Classes(self.layout.names, [self.layout.labels[row] for row in rows])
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
        """Without the splits whose role (train, val or test) is not wanted, so that they are never encoded."""
        if isinstance(self.layout, Classes):
            return self
        splits = {split: problems for split, problems in self.layout.splits.items() if wanted(Problems.role(split))}
        rows = {
            i for problems in splits.values() for problem in problems for i in problem.positives + problem.negatives
        }
        return replace(self, layout=replace(self.layout, splits=splits)).take(sorted(rows))


@dataclass(kw_only=True)
class Embedded(Dataset):
    """A dataset with a row of features for each image."""

    features: Tensor  # [N, D] fp32
    digests: list[bytes]  # equal for images of equal content
    backbone: str | None = None  # with its fingerprint; None for features made elsewhere
    fingerprint: str | None = None
    encoded: int = 0  # how many images just went through the network

    def take(self, rows: Sequence[int]) -> Self:
        return replace(super().take(rows), features=self.features[list(rows)], digests=[self.digests[i] for i in rows])


@dataclass(frozen=True)
class ReadOptions:
    dataset: str | None = None  # a reader's name; None goes by the layout
    crop: bool = False  # use the annotated boxes instead of whole photos
    annotations: str = "auto"  # HOI's training files: full, clean, or clean where they are present


class UnknownLayout(CtxError):
    """No reader recognises a path."""


class Reader(ABC):
    """Knows one layout on disk."""

    fallback = False  # asked only when no other reader recognises the path

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """A quick look at names, which reads no images."""

    @abstractmethod
    def read(self, path: Path, options: ReadOptions) -> Dataset: ...


def read_dataset(path: str | Path | Dataset, options: ReadOptions | None = None) -> Dataset:
    if isinstance(path, Dataset):
        return path
    path, options = Path(path), options or ReadOptions()
    try:
        if not path.exists():
            raise CtxError(f"{path} does not exist. Give a dataset's folder or a feature file.")
        name = options.dataset or _recognise(path)
        dataset: Dataset = plugins().create("dataset", name).read(path, options)
    except OSError as error:
        raise CtxError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    if not dataset.images:
        raise CtxError(f"{path} holds no images in the {name} layout.")
    if options.crop and not any(image.box for image in dataset.images):
        raise CtxError(f"--crop needs boxes, and the {name} dataset in {path} has none.")
    dataset.details.setdefault("dataset", name)
    return dataset


def _recognise(path: Path) -> str:
    readers: dict[str, Reader] = {}
    for name in plugins().names("dataset"):
        try:
            readers[name] = plugins().create("dataset", name)
        except CtxError as error:  # one broken plugin must not hide the other layouts
            log.warning("%s", error)
    for fallback in (False, True):
        names = [name for name, reader in readers.items() if reader.fallback == fallback and reader.recognises(path)]
        if len(names) > 1:
            raise CtxError(f"{path} could be {' or '.join(names)}. Choose with --dataset.")
        if names:
            return names[0]
    raise UnknownLayout(
        f"{path} has no layout that ctx knows. Put each class's images in a subfolder of its own, "
        "or see `ctx plugins` for the other datasets."
    )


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
