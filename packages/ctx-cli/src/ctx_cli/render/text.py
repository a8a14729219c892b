"""Results on stdout, as aligned tables or as JSON."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ctx_cli.render.status import note, printable

if TYPE_CHECKING:
    from ctx_core.images import Skipped
    from ctx_core.results import Cell, Table

SKIPPED_SHOWN = 10


def show_json(value: Any) -> None:
    print(json.dumps(value))


def show_skipped(skipped: Sequence["Skipped"]) -> None:
    for path, reason in skipped[:SKIPPED_SHOWN]:
        note(f"Skipped {path}: {reason}")
    if len(skipped) > SKIPPED_SHOWN:
        note(f"Skipped {len(skipped) - SKIPPED_SHOWN:,} more; --json lists them all.")


def cell_text(cell: "Cell") -> str:
    if isinstance(cell, tuple):
        return "{:.1f} ± {:.1f}".format(*cell)
    if isinstance(cell, float):
        return f"{cell:.1f}" if abs(cell) >= 1 else f"{cell:.3g}"
    return "" if cell is None else printable(str(cell)).replace("\n", "\\n")


def numeric_columns(table: "Table") -> list[bool]:
    return [not any(isinstance(row[i], str) for row in table.rows) for i in range(len(table.columns))]


def table_text(table: "Table") -> str:
    """Never wrapped or cut, so that paths survive and a pipe gets whole lines."""
    from rich.cells import cell_len

    lines = [list(map(cell_text, table.columns)), *(list(map(cell_text, row)) for row in table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    layout = list(zip(widths, numeric_columns(table), strict=True))

    def aligned(text: str, width: int, numeric: bool) -> str:
        padding = " " * (width - cell_len(text))
        return padding + text if numeric else text + padding

    body = ["  ".join(aligned(text, *column) for text, column in zip(line, layout, strict=True)) for line in lines]
    return "\n".join(line.rstrip() for line in (printable(table.title), *body, printable(table.note)) if line)
