"""The figures of an evaluation, and their arrangement into tables and plots."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ctx_core.errors import unknown_name
from ctx_core.images import Skipped
from ctx_core.results import Cell, Estimate, Gallery, Plot, Report, Table


@dataclass(frozen=True)
class Row:
    """One classifier's accuracy on one split under one condition, in percent."""

    classifier: str
    norm: str
    split: str
    accuracy: float
    ci95: float
    episodes: int
    shots: tuple[int, int]
    flip: int
    spread: float | None = None  # for a mean over runs from several seeds, their standard deviation

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.accuracy, self.ci95)


def mean_of_splits(rows: Sequence[Row]) -> Row:
    """Unweighted, as the benchmarks define it."""
    return replace(
        rows[0],
        split="mean",
        accuracy=statistics.fmean(row.accuracy for row in rows),
        ci95=math.hypot(*(row.ci95 for row in rows)) / len(rows),
        episodes=sum(row.episodes for row in rows),
    )


def mean_of_seeds(name: str, rows: Sequence[Row]) -> Row:
    """The runs share their episodes, so averaging them does not narrow the interval."""
    accuracies = [row.accuracy for row in rows]
    mean, spread = statistics.fmean(accuracies), statistics.stdev(accuracies)
    return replace(rows[0], classifier=name, accuracy=mean, ci95=statistics.fmean(r.ci95 for r in rows), spread=spread)


@dataclass
class Evaluation:
    """The rows that `evaluate` measured."""

    rows: list[Row]
    skipped: list[Skipped] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    galleries: list[Gallery] = field(default_factory=list)

    def accuracy(self, classifier: str | Path, norm: str | None = None, split: str = "mean") -> Estimate:
        """Of the first row that matches. Without `norm`, under `support` if that was measured, or else its first."""
        rows = sorted(self.rows, key=lambda row: row.norm != "support")
        for kind, wanted in (("classifier", str(classifier)), ("norm", norm), ("split", split)):
            if wanted not in (None, *(known := {getattr(row, kind) for row in rows})):
                raise unknown_name(kind, str(wanted), known)
            rows = [row for row in rows if wanted in (None, getattr(row, kind))]
        return rows[0].estimate

    def report(self) -> Report:
        """As a table, plots and galleries."""
        summary = {"rows": [asdict(row) for row in self.rows], **self.details}
        return Report(summary, [self._table()], self._plots(), self.galleries, self.skipped)

    def _table(self) -> Table:
        splits = list(dict.fromkeys(row.split for row in self.rows))
        splits = splits if len(splits) > 2 else ["mean"]
        varying = [name for name in ("shots", "flip") if len({getattr(row, name) for row in self.rows}) > 1]
        has_spread = any(row.spread is not None for row in self.rows)
        lines: dict[tuple[Cell, ...], list[Cell]] = defaultdict(list)
        for row in self.rows:
            condition: dict[str, Cell] = {"shots": "{} + {}".format(*row.shots), "flip": row.flip}
            if row.split in splits:
                spread = [row.spread] if has_spread and row.split == "mean" else []
                lines[row.classifier, row.norm, *(condition[name] for name in varying)] += [row.estimate, *spread]
        columns = ["classifier", "norm", *varying, *(splits if len(splits) > 1 else ["accuracy"])]
        shown = ", ".join(f"{name} {value}" for name, value in self.details.items() if value)
        note = f"Percent, with 95% intervals, over {self.rows[-1].episodes:,} episodes; {shown}."
        return Table("Accuracy", columns + ["sd of seeds"] * has_spread, [[*k, *v] for k, v in lines.items()], note)

    def _plots(self) -> list[Plot]:
        means = [row for row in self.rows if row.split == "mean"]
        by_shots = Plot("Accuracy by number of supports", "supports in an episode", "accuracy (%)", {})
        by_flips = Plot("Accuracy by label noise", "flipped labels a side", "accuracy (%)", {})
        for row in means:
            if row.flip == means[0].flip:
                by_shots.series.setdefault(f"{row.classifier}, {row.norm}", []).append((sum(row.shots), row.estimate))
            if row.shots == means[-1].shots:
                by_flips.series.setdefault(f"{row.classifier}, {row.norm}", []).append((row.flip, row.estimate))
        return [plot for plot in (by_shots, by_flips) if max(map(len, plot.series.values())) > 1]
