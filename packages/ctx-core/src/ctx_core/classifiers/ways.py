"""What a classifier is told about the classes of N-way episodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class ClassNames(NamedTuple):
    """The names of a dataset's classes. `text` gives their unit features [N, D], or None if nothing can read them."""

    words: Sequence[str]
    text: Callable[[], Tensor | None]


class Ways(NamedTuple):
    """The `size` classes of each episode in a batch. Their names are known only if the user asked for that."""

    size: int
    class_names: ClassNames | None = None
    classes: Tensor | None = None  # [B, C, U] indices of `class_names`; a way is the union of U classes

    def names(self) -> list[list[str]] | None:
        """[B][C], as plain words."""
        if self.class_names is None or self.classes is None:
            return None
        return [way_names(self.class_names.words, classes) for classes in self.classes]

    def text(self) -> Tensor | None:
        """Unit features [B, C, D] of the names, if the backbone reads text. They compare with raw image features."""
        if self.class_names is None or self.classes is None or (features := self.class_names.text()) is None:
            return None
        return F.normalize(features.to(self.classes.device)[self.classes].sum(2), dim=-1)

    def members(self, labels: Tensor) -> Tensor:
        """One-hot floats [B, S, C] from labels [B, S]. Padding is in no class."""
        return (labels[..., None] == torch.arange(self.size, device=labels.device)).float()

    def against_the_rest(self, labels: Tensor) -> Iterator[Tensor]:
        """For each class, binary labels [B, S] in which it is the positive one."""
        return ((labels == way).long().where(labels >= 0, -1) for way in range(self.size))


def way_names(names: Sequence[str], classes: Tensor) -> list[str]:
    """Of one episode's classes [C, U]."""
    return [" or ".join(names[index] for index in way) for way in classes.tolist()]


def unit_length(support: Tensor, labels: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
    """Both in fp32 and of unit length, with the padding at zero."""
    return F.normalize(support.float().where(labels[..., None] >= 0, 0), dim=-1), F.normalize(query.float(), dim=-1)


def class_means(values: Tensor, members: Tensor) -> Tensor:
    """[B, C, D] from finite values [B, S, D]."""
    return F.normalize(members, p=1, dim=1).mT @ values


def doublings(members: Tensor) -> Tensor:
    """[B, 1, 1] log2 of the supports a class. A constant that depends on them has a factor for each doubling."""
    return (members.sum((1, 2), keepdim=True) / members.shape[2]).log2()
