"""A learned concept, as plain data."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from ctx_core.concepts.calibration import Line
from ctx_core.concepts.heads import Boundaries
from ctx_core.concepts.held_out import Trust
from ctx_core.concepts.review import Review, describe
from ctx_core.results import Report

SIDES = ["negative", "positive"]


@dataclass(repr=False, eq=False)
class Concept:
    """One yes-or-no concept, or several classes that exclude each other."""

    classes: list[str]  # SIDES, if it is binary
    binary: bool
    backbone: str
    fingerprint: str
    classifier: str
    classifier_fingerprint: str | None  # of a run's weights
    support: Tensor  # [S, D] the examples' features
    labels: Tensor  # [S] indices into `classes`
    digests: list[bytes]  # of the examples' content
    held_out: Tensor  # [S, C] the examples' held-out probabilities; their labels, where none could be held out
    boundaries: Boundaries | None  # None unless the classifier is `auto`
    line: Line  # from the heads' scores to logits
    reach: float  # an image further than this from every example is unfamiliar
    trust: Trust | None
    class_names: dict[str, list[str]]  # words that may name each class, best first
    review: Review | None = field(default=None)  # only straight after `learn`

    @property
    def reliable(self) -> bool:
        return bool(self.trust and self.trust.reliable)

    @property
    def held_out_accuracy(self) -> float | None:
        return self.trust.accuracy if self.trust else None

    @property
    def names(self) -> list[str]:
        """Likely names, best first; for several classes, the best for each. Empty if the backbone reads no text."""
        if self.binary:
            return self.class_names.get(SIDES[1], [])
        return [name for names in self.class_names.values() for name in names[:1]]

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Replaces an older concept, and with `force` any other file."""
        from ctx_core.concepts.files import save_concept

        save_concept(self, Path(path), force)

    def report(self) -> Report:
        return describe(self)

    def __repr__(self) -> str:
        what = f"names={self.names}" if self.binary else f"classes={self.classes}"
        return f"Concept({what}, examples={len(self.labels)}, reliable={self.reliable}, backbone={self.backbone!r})"
