"""The examples that a concept keeps."""

from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core.errors import CtxError
from ctx_core.regions import Features

MAX_EXAMPLES = 5000


def check_count(count: int, cause: str = "That makes") -> None:
    if count > MAX_EXAMPLES:
        raise CtxError(f"{cause} over {MAX_EXAMPLES:,} examples. Give fewer: a few dozen will do.")


class Examples(NamedTuple):
    """Distinct images, by class and then by content, so that neither their names nor their order matters."""

    features: Features
    labels: Tensor  # [S] indices of classes
    digests: list[bytes]  # of their content
    asked: Tensor  # [S] bool: labelled because ctx asked, and so no fair sample of its class
    groups: Tensor  # [S] numbers below S, equal for near copies within a class

    @classmethod
    def none(cls, width: int) -> "Examples":
        nothing = torch.empty(0, dtype=torch.int64)
        return cls(Features(torch.empty(0, width)), nothing, [], nothing.bool(), nothing)

    @property
    def lack_regions(self) -> bool:
        """Whether there are some, and they have no regions. A concept then reads none."""
        return bool(self.digests) and not self.features.regions

    def merged(self, new: "Examples") -> "Examples":
        """With the new ones too. Where an image is in both, the new one replaces it if its label differs."""
        digests, labels = self.digests + new.digests, torch.cat([self.labels, new.labels])
        label_of, chosen = labels.tolist(), dict[bytes, int]()
        for row, digest in enumerate(digests):
            if label_of[chosen.setdefault(digest, row)] != label_of[row]:
                chosen[digest] = row
        check_count(len(chosen))
        rows = sorted(chosen.values(), key=lambda row: (label_of[row], digests[row]))
        return Examples(
            Features.join([self.features, new.features]).take(rows),
            labels[rows],
            [digests[row] for row in rows],
            torch.cat([self.asked, new.asked])[rows],
            torch.cat([self.groups, new.groups + len(self.groups)])[rows].unique(return_inverse=True)[1],
        )
