"""What to expect of a search's matches."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

Z = 1.645  # a range is meant to hold nine times in ten


class Count(NamedTuple):
    """A number of images that is not known, and its range."""

    expected: float
    low: int
    high: int

    @classmethod
    def of(cls, logits: Tensor, doubt: float) -> "Count":
        """The positives among images [N]. The range joins the error that all logits share with each image's luck."""
        p = (logits.float() + Z * doubt * torch.tensor([0, -1, 1])[:, None]).sigmoid()
        expected, *ends = p.sum(1).tolist()
        luck = Z * math.sqrt(float(p[0] @ (1 - p[0])))
        down, up = (math.hypot(end - expected, luck) for end in ends)
        low, high = math.floor(expected - down + 0.05), math.ceil(expected + up - 0.05)  # a trace is no image
        return cls(expected, max(0, low), min(len(logits), high))

    def __str__(self) -> str:
        return f"{round(self.expected):,}" + (f" ({self.low:,} to {self.high:,})" if self.low < self.high else "")


class Verdict(NamedTuple):
    """How many images match, how many of those are right, and how many were missed."""

    images: int
    matches: int
    right: Count
    missed: Count
    caveat: str = ""

    @classmethod
    def of(cls, logits: Tensor, matched: Tensor, doubt: float, caveat: str) -> "Verdict":
        right, missed = Count.of(logits[matched], doubt), Count.of(logits[~matched], doubt)
        return cls(len(logits), int(matched.sum()), right, missed, caveat)

    @property
    def text(self) -> str:
        right = f"Right among them: about {self.right}. " if self.matches else ""
        return f"{right}Missed: about {self.missed}. {self.caveat}".strip()

    @property
    def summary(self) -> dict[str, Any]:
        return self._asdict() | {"right": self.right._asdict(), "missed": self.missed._asdict(), "text": self.text}
