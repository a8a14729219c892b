"""What a job found, as plain data that the CLI shows as text, JSON or HTML."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctx_core.images import ImageRef, Region, Skipped


class Estimate(NamedTuple):
    """A percentage and the half-width of its 95% interval."""

    value: float
    ci95: float


Cell = str | int | float | Estimate | None


@dataclass
class Table:
    """Rows of cells under a title, with a note below."""

    title: str
    columns: list[str]
    rows: list[list[Cell]]
    note: str = ""


@dataclass
class Plot:
    """Lines through points, which may have intervals."""

    title: str
    x_label: str
    y_label: str
    series: dict[str, list[tuple[float, float | Estimate]]]  # by name, the points of each line


class Tile(NamedTuple):
    """An image with its caption."""

    image: ImageRef
    caption: str = ""
    region: Region | None = None  # to be marked


@dataclass
class Gallery:
    """Images in groups, each under a heading."""

    title: str
    groups: dict[str, list[Tile]]  # by heading


@dataclass
class Report:
    """All that a job has to show."""

    summary: dict[str, Any]  # what `json` prints
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    galleries: list[Gallery] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {**self.summary, "skipped": [entry._asdict() for entry in self.skipped]}
