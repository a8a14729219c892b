"""Zero-shot accuracies. Each is a mean over classes, in percent; a class with no test image does not count."""

from dataclasses import dataclass

import torch
from torch import Tensor

CURVE_POINTS = 200


def harmonic_mean(seen: Tensor, unseen: Tensor) -> Tensor:
    return 2 * seen * unseen / (seen + unseen).clamp(min=1e-12)


def class_accuracies(predicted: Tensor, labels: Tensor, n_classes: int) -> Tensor:
    """[K] percentages, NaN for a class with no image."""
    right = torch.bincount(labels[predicted == labels], minlength=n_classes)
    return 100 * right.double() / torch.bincount(labels, minlength=n_classes)


def half_width(by_class: Tensor) -> float | None:
    """Of the 95% interval of a mean over classes."""
    return 1.96 * float(by_class.std()) / len(by_class) ** 0.5 if len(by_class) > 1 else None


@dataclass(frozen=True)
class Curve:
    """Seen and unseen accuracy as a growing constant is taken from the seen classes' scores (calibrated stacking)."""

    shifts: Tensor  # [P] rising; each lies midway between two at which a prediction changes
    seen: Tensor  # [P] falls to 0
    unseen: Tensor  # [P] rises from 0 to the zsl accuracy

    @classmethod
    def sweep(cls, scores: Tensor, labels: Tensor, unseen: Tensor) -> "Curve":
        """Exactly, from scores [N, K] of images of both kinds."""
        best_seen, as_seen = scores.masked_fill(unseen, -torch.inf).max(1)
        best_unseen, as_unseen = scores.masked_fill(~unseen, -torch.inf).max(1)
        counts = torch.bincount(labels, minlength=len(unseen))
        tested = torch.where(unseen, (unseen & (counts > 0)).sum(), (~unseen & (counts > 0)).sum())
        worth = (100 / (counts * tested).double())[labels]
        gaps, step = (best_seen - best_unseen).double().unique(return_inverse=True)  # an image switches at its gap
        lost, won = (
            torch.bincount(step + 1, worth * (guess == labels), len(gaps) + 1).cumsum(0)
            for guess in (as_seen, as_unseen)
        )
        return cls(torch.cat([gaps[:1] - 1, (gaps[1:] + gaps[:-1]) / 2, gaps[-1:] + 1]), lost[-1] - lost, won)

    @property
    def zsl(self) -> float:
        return float(self.unseen[-1])

    @property
    def area(self) -> float:
        """AUSUC, from 0 to 100."""
        return float(torch.trapezoid(self.seen, self.unseen)) / 100

    def harmonic_at(self, shifts: Tensor) -> Tensor:
        nearest = torch.bucketize(shifts, (self.shifts[1:] + self.shifts[:-1]) / 2)
        return harmonic_mean(self.seen, self.unseen)[nearest]

    def points(self) -> list[tuple[float, float]]:
        """At most `CURVE_POINTS` pairs of (unseen, seen), with both ends."""
        rows = torch.linspace(0, len(self.shifts) - 1, CURVE_POINTS).round().long().unique()
        return list(dict.fromkeys(zip(self.unseen[rows].tolist(), self.seen[rows].tolist(), strict=True)))


def best_shift(curves: list[Curve]) -> float:
    """The shift with the highest mean harmonic accuracy over the curves; the middle one, if several are as good."""
    shifts = torch.cat([curve.shifts for curve in curves]).sort().values
    harmonic = torch.stack([curve.harmonic_at(shifts) for curve in curves]).mean(0)
    return float(shifts[harmonic >= 0.99 * harmonic.max()].median())


@dataclass(frozen=True)
class Metrics:
    unseen_classes: Tensor  # [K] bool
    counts: Tensor  # [K] test images
    among_unseen: Tensor  # [K] accuracy when only unseen classes compete
    among_all: Tensor  # [K] accuracy when all do
    curve: Curve | None  # None without test images of both kinds

    @classmethod
    def of(cls, scores: Tensor, labels: Tensor, unseen: Tensor) -> "Metrics":
        """From calibrated scores [N, K], labels [N], and which classes are unseen [K]."""
        of_unseen, n_classes = unseen[labels], len(unseen)
        among_unseen = scores[of_unseen].masked_fill(~unseen, -torch.inf).argmax(1)
        zsl = class_accuracies(among_unseen, labels[of_unseen], n_classes)
        curve = Curve.sweep(scores, labels, unseen) if of_unseen.any() and not of_unseen.all() else None
        counts = torch.bincount(labels, minlength=n_classes)
        return cls(unseen, counts, zsl, class_accuracies(scores.argmax(1), labels, n_classes), curve)

    def by_class(self) -> dict[str, Tensor]:
        """The accuracies whose means are `zsl`, `seen` and `unseen`."""
        seen, unseen = (self.counts > 0) & ~self.unseen_classes, (self.counts > 0) & self.unseen_classes
        return {"zsl": self.among_unseen[unseen], "seen": self.among_all[seen], "unseen": self.among_all[unseen]}

    def ci95(self) -> dict[str, float | None]:
        """The half-width of each of those means' 95% interval, over classes."""
        return {name: half_width(accuracies) for name, accuracies in self.by_class().items()}

    def summary(self) -> dict[str, float | None]:
        """`zsl`, `seen`, `unseen`, `harmonic` and `ausuc`; None where there is no test image to tell."""
        means = {name: accuracies.mean() for name, accuracies in self.by_class().items()}
        means["harmonic"] = harmonic_mean(means["seen"], means["unseen"])
        figures = {name: None if mean.isnan() else float(mean) for name, mean in means.items()}
        return figures | {"ausuc": self.curve.area if self.curve else None}
