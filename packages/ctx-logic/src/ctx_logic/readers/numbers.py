"""The numbers in a table. Whether `1.500` is 1.5 or 1500 is decided by how the table writes its other numbers."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ctx_core import CtxError
from ctx_core.tables import Row

WORDS = {"yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0, "y": 1.0, "n": 0.0}
LARGEST = 1e15
FORMATS = {  # by decimal mark
    mark: re.compile(
        rf"(?P<whole>[-+]?(?:\d*|[1-9]\d{{0,2}}(?P<gap>[{other} '\u2019])(?:\d{{2,3}}(?P=gap))*\d{{3}}))"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>e[-+]?\d+)? ?(?P<percent>%)?"
    )
    for mark, other in (".,", ",.")
}


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def read_numbers(
    path: Path, header: Row, rows: Sequence[Row], columns: Sequence[int], all_rows: Sequence[Row]
) -> list[list[float]]:
    """The numbers in these rows and columns. Any of `all_rows` may show which decimal mark the table uses."""
    found = [_readings(cell) for cell in {row.cell(column) for row in all_rows for column in columns}]
    marks = {mark for readings in found if len(readings) == 1 for mark in readings}

    def number(row: Row, column: int) -> float:
        cell, title = row.cell(column), header.cells[column]
        readings = _readings(cell)
        if len(values := set(readings.values())) == 1:
            return values.pop()
        if readings and len(marks) == 1:
            return readings[min(marks)]
        if readings and not marks and row.separator == "," and "." in cell:  # commas between cells go with points
            return readings["."]
        place = f"{path}, line {row.line}"
        if column >= len(row.cells):
            raise CtxError(f"{place} has {len(row.cells)} cells and the header {len(header.cells)}. Fill in {title!r}.")
        place += f" has {cell[:40]!r} for {title!r}"
        if not readings:
            raise CtxError(f"{place}. Write a number such as 0.5, or yes or no.")
        raise CtxError(
            f"{place}, which may be {min(values):g} or {max(values):g}, and the other numbers do not say which. "
            f"Write {max(values):g} or {min(values):.4f}."
        )

    return [[number(row, column) for column in columns] for row in rows]


@functools.lru_cache(1 << 16)
def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    text = unicodedata.normalize("NFKC", cell).lower().replace("\u2212", "-")
    if text in WORDS:
        return dict.fromkeys(FORMATS, WORDS[text])
    readings = {}
    for mark, pattern in FORMATS.items():
        if (parts := pattern.fullmatch(text)) and (parts["whole"].strip("+-") or parts["fraction"]):
            whole = parts["whole"].replace(parts["gap"] or " ", "")
            value = float(f"{whole}.{parts['fraction'] or 0}{parts['exponent'] or ''}")
            readings[mark] = value / 100 if parts["percent"] else value
    return {mark: value for mark, value in readings.items() if abs(value) < LARGEST}
