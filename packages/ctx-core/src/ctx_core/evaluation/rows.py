"""The figures of an evaluation, and their arrangement into tables and plots."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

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
    spread: float | None = None  # the standard deviation over seeds: of the episodes, or for a mean over runs, theirs
    ways: int = 2
    queries: int = 1  # a way
    difference: float = 0.0  # from the best classifier, on the same episodes
    difference_ci95: float = 0.0
    best: bool = False  # under this condition, in the mean of the splits

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.accuracy, self.ci95)


class EpisodeResult(NamedTuple):
    """How one classifier did on one episode. Rows that agree from `split` to `episode` are of the same episode."""

    classifier: str
    norm: str
    split: str
    shots: tuple[int, int]
    flip: int
    seed: int
    episode: int
    problem: str  # its name, or its classes'
    queries: int  # of all ways
    correct: int


class Outcomes(NamedTuple):
    """The episodes of one seed behind a row."""

    row: Row
    seed: int
    name: Callable[[int], str]
    queries: int
    correct: Tensor  # [E]


def mean_of_splits(rows: Sequence[Row], spread: float | None = None) -> Row:
    """Unweighted, as the benchmarks define it."""
    return replace(
        rows[0],
        split="mean",
        accuracy=statistics.fmean(row.accuracy for row in rows),
        ci95=math.hypot(*(row.ci95 for row in rows)) / len(rows),
        episodes=sum(row.episodes for row in rows),
        spread=spread,
        difference=statistics.fmean(row.difference for row in rows),
        difference_ci95=math.hypot(*(row.difference_ci95 for row in rows)) / len(rows),
    )


def mean_of_seeds(name: str, rows: Sequence[Row]) -> Row:
    """The runs share their episodes, so averaging them does not narrow the interval."""
    figures = ("accuracy", "ci95", "difference", "difference_ci95")
    means: dict[str, Any] = {figure: statistics.fmean(getattr(row, figure) for row in rows) for figure in figures}
    return replace(rows[0], classifier=name, spread=statistics.stdev(row.accuracy for row in rows), best=False, **means)


@dataclass
class Evaluation:
    """The rows that `evaluate` measured."""

    rows: list[Row]
    skipped: list[Skipped] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    galleries: list[Gallery] = field(default_factory=list)
    multiclass: bool = False  # whether the episodes were N-way
    outcomes: list[Outcomes] = field(default_factory=list, repr=False, compare=False)

    def episodes(self) -> Iterator[EpisodeResult]:
        """Every classifier's result on every episode."""
        for row, seed, name, queries, correct in self.outcomes:
            line = row.classifier, row.norm, row.split, row.shots, row.flip, seed
            yield from (EpisodeResult(*line, i, name(i), queries, count) for i, count in enumerate(correct.tolist()))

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
        compared = len({(row.classifier, row.norm) for row in self.rows}) > 1
        lines: dict[tuple[Cell, ...], list[Cell]] = defaultdict(list)
        for row in self.rows:
            condition: dict[str, Cell] = {"shots": self.shots_of(row), "flip": row.flip}
            if row.split in splits:
                behind = None if row.best else Estimate(row.difference, row.difference_ci95)
                more = [*[row.spread] * has_spread, *[behind] * compared] if row.split == "mean" else []
                lines[row.classifier, row.norm, *(condition[name] for name in varying)] += [row.estimate, *more]
        columns = ["classifier", "norm", *varying, *(splits if len(splits) > 1 else ["accuracy"])]
        columns += ["sd of seeds"] * has_spread + ["from the best, paired"] * compared
        return Table("Accuracy", columns, [[*key, *cells] for key, cells in lines.items()], self.note())

    def shots_of(self, row: Row) -> str | int:
        """For people: a number a way, or positives + negatives."""
        return row.shots[0] if self.multiclass else "{} + {}".format(*row.shots)

    def note(self) -> str:
        """What the figures are, and how they were measured."""
        sizes = {
            "ways": [row.ways for row in self.rows],
            "shots": [row.shots[0] for row in self.rows],
            "queries a way": [row.queries for row in self.rows],
        }
        shape = [f"{_listed(values)} {name}" for name, values in sizes.items() if self.multiclass]
        shown = ", ".join(
            f"{name} {_listed(value) if isinstance(value, list) else value}"
            for name, value in self.details.items()
            if value
        )
        episodes = f"{self.rows[-1].episodes:,} episodes" + f" of {', '.join(shape)}" * self.multiclass
        return f"Percent, with 95% intervals, over {episodes}{f'; {shown}' if shown else ''}."

    def _plots(self) -> list[Plot]:
        means = [row for row in self.rows if row.split == "mean"]
        supports, part = ("supports a way", "way") if self.multiclass else ("supports in an episode", "side")
        by_shots = Plot("Accuracy by number of supports", supports, "accuracy (%)", {})
        by_flips = Plot("Accuracy by label noise", f"flipped labels a {part}", "accuracy (%)", {})
        for row in means:
            if row.flip == means[0].flip:
                size = row.shots[0] if self.multiclass else sum(row.shots)
                by_shots.series.setdefault(f"{row.classifier}, {row.norm}", []).append((size, row.estimate))
            if row.shots == means[-1].shots:
                by_flips.series.setdefault(f"{row.classifier}, {row.norm}", []).append((row.flip, row.estimate))
        return [plot for plot in (by_shots, by_flips) if max(map(len, plot.series.values())) > 1]


def _listed(values: Sequence[object]) -> str:
    return " / ".join(dict.fromkeys(map(str, values)))
