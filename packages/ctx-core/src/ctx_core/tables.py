"""Reads lists and delimited tables as people save them, and matches the names in them."""

import csv
import difflib
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import ftfy

from ctx_core.errors import CtxError

MAX_BYTES = 32 << 20
SEPARATORS = ",\t;|"
SNIFFED_LINES = 200
HINTED_NAMES = 20  # a close match is a search of all names, so only the first few unknown ones get one


class Row(NamedTuple):
    """One row of a table, with its line number for messages."""

    line: int
    cells: list[str]  # stripped, and without empty cells at the end
    separator: str = ","

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def name_words(name: str) -> list[str]:
    """`001.Black_footed_Albatross` is Black, footed, Albatross."""
    return re.findall(r"[^\s_+-]+", re.sub(r"^\d+\.(?=[^\W\d])", "", unicodedata.normalize("NFKC", name)))


def name_key(name: str) -> str:
    """Equal for all spellings of a name: any letter case, and `_`, `+`, `-` or a space between words."""
    return " ".join(name_words(name)).casefold()


class Names:
    """Finds names in a list: by the exact spelling, or else by any spelling that fits only one."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._exact = {name: index for index, name in enumerate(self.names)}
        keys = [name_key(name) for name in self.names]
        counts = Counter(keys)
        self._loose = {key: index for index, key in enumerate(keys) if counts[key] == 1}

    def find(self, name: str) -> int | None:
        return self._exact[name] if name in self._exact else self._loose.get(name_key(name))

    def describe(self, unknown: Iterable[str]) -> str:
        """Each unknown name, with the closest known one: `'tigre' (did you mean 'tiger'?), 'xyz'`."""
        parts = []
        for position, name in enumerate(unknown):
            close = difflib.get_close_matches(name, self.names, 1, 0.7) if position < HINTED_NAMES else []
            parts.append(f"{name!r} (did you mean {close[0]!r}?)" if close else repr(name))
        return ", ".join(parts)

    def require(self, names: Sequence[str], source: object) -> list[int]:
        """The index of each name, or one error that names all that match nothing."""
        found = [self.find(name) for name in names]
        if unknown := [name for name, index in zip(names, found, strict=True) if index is None]:
            raise CtxError(f"{source}: no class matches {self.describe(unknown)}. Correct or remove each.")
        return [index for index in found if index is not None]


def read_text(path: Path) -> str:
    """The content of a UTF-8, UTF-16 or Windows-1252 file of at most `MAX_BYTES`, with `\\n` between lines."""
    not_text = CtxError(f"{path} is not text, or is damaged. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).")
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise CtxError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a list or table. Is it the right file?")
        text, _ = ftfy.guess_bytes(data)
    except OSError as error:
        raise CtxError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise not_text from error
    if "\0" in text:
        raise not_text
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def read_lines(path: Path) -> list[str]:
    """The lines that hold something other than a `#` comment, stripped."""
    lines = [line.strip() for line in read_text(path).split("\n")]
    if not (kept := [line for line in lines if line and not line.startswith(("#", "```"))]):
        raise CtxError(f"{path} is empty. Write one entry on each line.")
    return kept


def read_rows(path: Path) -> list[Row]:
    """The non-empty rows of a table whose separator is any of `SEPARATORS`. Titles are still among them."""
    text = read_text(path)
    head = re.sub(r'"[^"\n]*"', "", text[: 1 << 20]).split("\n")[:SNIFFED_LINES]
    # Most lines first. On a tie the comma loses, since `a;0,5` has one too.
    separator = max(SEPARATORS, key=lambda mark: (sum(mark in line.strip() for line in head), mark != ","))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith(("```", "sep=")):
                rows.append(Row(reader.line_num, cells, separator))
    except csv.Error as error:
        raise CtxError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote.") from error
    if not rows:
        raise CtxError(f"{path} is empty. Export the table again.")
    return rows


def split_header(
    rows: list[Row], is_data: Callable[[Row], bool], titles: Collection[str] = ()
) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows below it. Captions above it are dropped.

    It is the first row with two of the expected `titles` (as `name_key` spells them), or else the fullest row above
    the first that `is_data`.
    """
    for position, row in enumerate(rows[:SNIFFED_LINES]):
        if titles and sum(key in titles for key in set(map(name_key, row.cells))) > 1:
            return row, rows[position + 1 :]
    start = next((position for position, row in enumerate(rows) if is_data(row)), 0)
    if not (above := [row for row in rows[:start] if len(row.cells) > 1]):
        return None, rows[start:]
    header = max(reversed(above), key=lambda row: len(set(row.cells) - {""}))  # not a caption or a row of units
    return header, rows[rows.index(header) + 1 :]


def check_width(path: Path, header: Row, rows: Iterable[Row]) -> None:
    """Refuses a row with a cell beyond the header's last."""
    if wide := next((row for row in rows if len(row.cells) > len(header.cells)), None):
        raise CtxError(
            f"{path}, line {wide.line} has {len(wide.cells)} cells and the header {len(header.cells)}. "
            "Give every row one cell for each column."
        )


def count_names(rows: Iterable[Row], known: Names) -> Counter[int]:
    """How many different known names each column holds."""
    cells = {(column, cell) for row in rows for column, cell in enumerate(row.cells)}
    found = {cell for cell in {cell for _, cell in cells} if known.find(cell) is not None}
    return Counter(column for column, cell in cells if cell in found)
