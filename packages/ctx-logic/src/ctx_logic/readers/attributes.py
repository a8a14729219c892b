"""A class-by-attribute table with a header row."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ctx_core import CtxError
from ctx_core.tables import Names, Row, check_width, count_names, name_key, read_rows, split_header
from ctx_logic.readers.numbers import is_number, read_numbers

IDENTIFIERS = {"id", "ids", "uid", "uuid", "wnid"}
# A title made only of these words is that of a row's or a class's number.
COUNTERS = {"", "#", "code", "idx", "index", "indice", "índice", "key", "label", "line", "n", "no", "nr", "num"}
COUNTERS |= {"number", "numero", "nummer", "numéro", "número", "pk", "row", "rowid", "seq", "serial", "sn", "sno"}
QUALIFIERS = {"0", "category", "class", "classid", "item", "lfd", "record", "s", "sl", "sr", "unnamed"}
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
    """Every class needs a row. Rows about other classes, and columns of text or of ids, are named in a warning."""
    known, rows = Names(classes), read_rows(path)
    key = _class_column(path, rows, known)
    header, rows = _below_header(path, rows, known, key)
    by_class: dict[int, Row] = {}
    unknown = []
    for row in rows:
        if (index := known.find(row.cell(key))) is None:
            unknown.append(row.cell(key))
        elif by_class.setdefault(index, row).cells != row.cells:
            raise CtxError(f"{path} has {classes[index]!r} on lines {by_class[index].line} and {row.line}. Keep one.")
    unmatched = f"no class matches {known.describe(unknown)}" if unknown else ""
    if missing := [repr(name) for index, name in enumerate(classes) if index not in by_class]:
        also = f"; and {unmatched}" if unknown else ""
        raise CtxError(f"{path} has no row for {', '.join(missing)}{also}. Give each class a row.")

    ordered = [by_class[index] for index in range(len(classes))]
    distinct = list({tuple(row.cells): row for row in rows}.values())
    columns, unused = [], []
    for column, title in enumerate(header.cells):
        if column == key:
            continue
        cells = [row.cell(column) for row in distinct]
        if _is_id(title, cells, column < key) or not any(is_number(row.cell(column)) for row in ordered):
            unused += [repr(title)] if title else []
        elif title:
            columns.append(column)
        else:
            raise CtxError(f"{path}, line {header.line}: column {column + 1} has no name. Name its attribute.")
    if not columns:
        raise CtxError(f"{path} has no column of numbers. Write a class, then a number for each attribute.")
    values = torch.tensor(read_numbers(path, header, ordered, columns, rows))
    if unknown:
        log.warning("%s: %s, so those rows are not used.", path, unmatched)
    if unused:
        log.warning("%s: these columns hold text or ids and are not used: %s.", path, ", ".join(unused))
    return Attributes([header.cells[column] for column in columns], values, above_column_mean(values))


def _is_id(title: str, cells: list[str], before_class: bool) -> bool:
    """Whether a column only numbers the rows. `refractive index` and `number of legs` do not."""
    words = re.findall(r"[^\W_]+|#", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title))) or [""]
    if IDENTIFIERS & {words[0], words[-1]}:
        return True
    numbers = [int(match[1]) for cell in cells if (match := re.fullmatch(r"(\d{1,30})([.,]0?)?", cell))]
    if len(set(numbers)) < sum(map(is_number, cells)):
        return False
    if set(words) <= COUNTERS | QUALIFIERS:
        return True
    counting = [list(range(first, first + len(numbers))) for first in (0, 1)]
    if words[-1] in COUNTERS:
        return sorted(numbers) in counting
    return before_class and len(numbers) > 3 and numbers in counting


def _class_column(path: Path, rows: list[Row], known: Names) -> int:
    """The column that names the most classes."""
    if not (counts := count_names(rows, known)):
        raise CtxError(f"No column of {path} names a class, such as {known.names[0]!r}. Start each row with its class.")
    return max(sorted(counts), key=counts.__getitem__)


def _below_header(path: Path, rows: list[Row], known: Names, key: int) -> tuple[Row, list[Row]]:
    def is_data(row: Row) -> bool:
        numbers = sum(is_number(cell) for column, cell in enumerate(row.cells) if column != key)
        return known.find(row.cell(key)) is not None or (bool(row.cell(key)) and numbers > len(row.cells) / 2)

    header, rows = split_header(rows, is_data)
    if header is None:
        raise CtxError(f"{path} has no header. Add a first row: 'class', then the attributes' names.")
    check_width(path, header, rows)
    counts = Counter(name_key(cell) for cell in header.cells if cell)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise CtxError(f"{path}, line {header.line} names the column {repeated[0]!r} twice. Rename one.")
    return header, rows
