"""A class-by-attribute table with a header row."""

import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ctx_core.errors import CtxError
from ctx_core.tables import Names, Row, name_key, read_rows

WORDS = {"yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0, "y": 1.0, "n": 0.0}
DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+,\d+")  # 1,234 could be a thousand
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attributes:
    names: list[str]
    values: Tensor  # [K, A], on any scale
    holds: Tensor  # [K, A] bool


def above_column_mean(values: Tensor) -> Tensor:
    """Which classes [K, A] have each attribute: a 1 in a column of -1, 0 and 1, or else a value above its mean."""
    signs = (values == values.sign()).all(0)
    return values > values.mean(0).where(~signs, 0)


def read_attributes(path: Path, classes: Sequence[str]) -> Attributes:
    """Every class needs a row. Rows about other classes, and columns of text, are named in a warning."""
    known, rows = Names(classes), read_rows(path)
    key = _class_column(path, rows, known)
    header, rows = _split_header(path, rows, known, key)
    if ragged := [row for row in rows if len(row.cells) > len(header.cells)]:
        raise CtxError(
            f"{path}, line {ragged[0].line} has {len(ragged[0].cells)} cells and the header {len(header.cells)}. "
            "Give every row one cell for each column."
        )
    by_class: dict[int, Row] = {}
    strangers = []
    for row in rows:
        if (index := known.find(_cell(row, key))) is None:
            strangers.append(_cell(row, key))
        elif by_class.setdefault(index, row).cells != row.cells:
            raise CtxError(f"{path} has {classes[index]!r} on lines {by_class[index].line} and {row.line}. Keep one.")
    unmatched = f"no class matches {known.describe(strangers)}" if strangers else ""
    if missing := [repr(name) for index, name in enumerate(classes) if index not in by_class]:
        also = f"; and {unmatched}" if strangers else ""
        raise CtxError(f"{path} has no row for {', '.join(missing)}{also}. Give each class a row.")

    columns, texts = {}, []
    ordered = [by_class[index] for index in range(len(classes))]
    for column, title in enumerate(header.cells):
        if column == key:
            continue
        numbers = [_number(_cell(row, column)) for row in ordered]
        if all(number is None for number in numbers):
            texts.append(repr(title))
        elif None in numbers:
            raise _not_a_number(path, ordered[numbers.index(None)], column, header)
        elif title:  # an untitled one is the row number that data frames write
            columns[title] = numbers
        elif sorted(set(numbers), key=str) != sorted(numbers, key=str):
            raise CtxError(f"{path}, line {header.line}: column {column + 1} has no name. Name its attribute.")
    if not columns:
        raise CtxError(f"{path} has no column of numbers. Write a class, then a number for each attribute.")
    if strangers:
        log.warning("%s: %s, so those rows are not used.", path, unmatched)
    if texts:
        log.warning("%s: these columns hold no numbers and are not used: %s.", path, ", ".join(texts))
    values = torch.tensor(list(columns.values())).T
    return Attributes(list(columns), values, above_column_mean(values))


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _number(cell: str) -> float | None:
    try:
        value = float(cell)
    except ValueError:
        value = float(cell.replace(",", ".")) if DECIMAL_COMMA.fullmatch(cell) else WORDS.get(cell.lower(), math.nan)
    return value if abs(value) < 1e15 else None


def _not_a_number(path: Path, row: Row, column: int, header: Row) -> CtxError:
    place, title = f"{path}, line {row.line}", header.cells[column]
    if column >= len(row.cells):
        return CtxError(f"{place} has {len(row.cells)} cells and the header {len(header.cells)}. Fill in {title!r}.")
    return CtxError(f"{place} has {row.cells[column][:40]!r} for {title!r}. Write a number such as 0.5, or yes or no.")


def _class_column(path: Path, rows: list[Row], known: Names) -> int:
    """The column that names the most classes."""
    cells = {(column, cell) for row in rows for column, cell in enumerate(row.cells)}
    is_class = {cell: known.find(cell) is not None for cell in {cell for _, cell in cells}}
    counts = Counter(column for column, cell in cells if is_class[cell])
    if not counts:
        raise CtxError(f"No column of {path} names a class, such as {known.names[0]!r}. Start each row with its class.")
    return max(sorted(counts), key=counts.__getitem__)


def _split_header(path: Path, rows: list[Row], known: Names, key: int) -> tuple[Row, list[Row]]:
    def is_data(row: Row) -> bool:
        numbers = sum(_number(cell) is not None for column, cell in enumerate(row.cells) if column != key)
        return known.find(_cell(row, key)) is not None or (bool(_cell(row, key)) and numbers > len(row.cells) / 2)

    start = next(position for position, row in enumerate(rows) if is_data(row))
    if start == 0:
        raise CtxError(f"{path} has no header. Add a first row: `class`, then the attributes' names.")
    header = max(reversed(rows[:start]), key=lambda row: len(set(row.cells) - {""}))  # not a title or a row of units
    counts = Counter(name_key(cell) for cell in header.cells if cell)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise CtxError(f"{path}, line {header.line} names the column {repeated[0]!r} twice. Rename one.")
    return header, rows[rows.index(header) + 1 :]
