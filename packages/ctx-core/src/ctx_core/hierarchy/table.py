"""Turns a table with a column of classes and a column for each level above them into (child, parent) pairs."""

import functools
import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from ctx_core.errors import CtxError
from ctx_core.tables import Names, Row, check_width, count_names, name_key, read_rows, split_header

CHILD_TITLES = {"class", "classes", "class name", "child", "name", "label", "fine", "hyponym"}
PARENT_TITLES = {"parent", "parents", "parent class", "hypernym"}
GROUP_TITLES = PARENT_TITLES | {"grandparent", "superclass", "group", "category", "coarse"}
LEVEL = re.compile(r"parent|class(?!.)|group|categor|level|coarse|hypernym|kingdom|phylum|order|family|genus")
REMARK = re.compile(r"\b(id|code|notes?|comments?|remarks?|description|source|url|author|date|status|split)\b")
NO_PARENT = {"-", "none", "null", "n/a"}
MAX_ROWS = 100_000
MAX_COLUMNS = 64
log = logging.getLogger(__name__)


@dataclass
class Column:
    position: int
    title: str  # as `name_key` spells it
    cells: list[str]

    @functools.cached_property
    def keys(self) -> list[str]:
        return ["" if cell.lower() in NO_PARENT else name_key(cell) for cell in self.cells]

    @functools.cached_property
    def repeats(self) -> int:
        """How often it names a group again. Merged cells never do."""
        return sum(count - 1 for key, count in Counter(self.keys).items() if key)


def read_pairs(path: Path, known: Names) -> list[tuple[str, str]]:
    """A child without a parent is paired with an empty name."""
    rows, columns = _read_columns(path, known)
    counts = count_names(rows, known)
    child = max(columns, key=lambda c: (c.title not in PARENT_TITLES, counts[c.position], c.title in CHILD_TITLES))
    levels = _unmerge(path, rows, child, _levels(path, child, columns))
    if len(levels) == 1 and child.position < levels[0].position and child.cells[0]:
        child = _fill_down(child, [])  # a class merged across its several parents
    return _pairs(child, levels)


def _read_columns(path: Path, known: Names) -> tuple[list[Row], list[Column]]:
    rows = read_rows(path)
    if len(rows) > MAX_ROWS:
        raise CtxError(f"{path} has over {MAX_ROWS:,} rows, the limit for a hierarchy. Keep those above your classes.")
    uses = Counter(name_key(cell) for row in rows for cell in set(row.cells) if cell)

    def is_data(row: Row) -> bool:
        return any(known.find(cell) is not None or uses[name_key(cell)] > 1 for cell in row.cells if cell)

    header, below = split_header(rows, is_data, CHILD_TITLES | GROUP_TITLES)
    start = len(rows) - len(below)
    while start and _heads_a_group(path, rows[start - 1], rows[start:]):
        header, start = None, start - 1
    rows = rows[start:]
    if header:
        check_width(path, header, rows)
    titles = header.cells if header else [""] * max(len(row.cells) for row in rows)
    if len(titles) > MAX_COLUMNS:
        raise CtxError(f"{path} has over {MAX_COLUMNS} columns, the limit for a hierarchy. Is it the right file?")
    return rows, [Column(n, name_key(title), [row.cell(n) for row in rows]) for n, title in enumerate(titles)]


def _heads_a_group(path: Path, row: Row, below: list[Row]) -> bool:
    """Whether a row above the first class is no caption or header, but a group's name with its members under it."""
    column = len(row.cells) - 1
    if any(row.cells[:column]) or name_key(row.cells[column]) in CHILD_TITLES | GROUP_TITLES:
        return False
    groups = [each for each in below if each.cell(column)]
    if not groups or groups[0] is below[0] or len({each.cells[column] for each in groups}) < len(groups):
        return False  # no merged cell of this column reaches the first class
    if not any(each.cells == [*[""] * column, each.cells[column]] for each in groups):
        raise CtxError(
            f"{path}, line {row.line}: {row.cells[column]!r} may be a caption or the group of the rows below it. "
            "Add a header such as `parent,class`: below a caption, and above a group."
        )
    return True


def _levels(path: Path, child: Column, columns: list[Column]) -> list[Column]:
    """The columns of groups, narrowest first."""
    others = [column for column in columns if column is not child and any(column.cells)]
    words = [c for c in others if c.title in GROUP_TITLES or any(map(str.isalpha, "".join(c.cells)))]
    levels = [column for column in words if not REMARK.search(column.title)]
    if not levels:  # the groups go by numbers
        levels = [column for column in others if LEVEL.search(column.title) or len(columns) == 2]
    if not levels:
        raise CtxError(f"{path} has no column of parents. Write a `class,parent` pair on each row.")
    levels.sort(key=lambda column: abs(column.position - child.position))
    levels.sort(key=functools.cmp_to_key(_compare_breadth))
    levels.sort(key=lambda column: column.title not in PARENT_TITLES)
    if titled := [column for column in levels if LEVEL.search(column.title)]:
        levels = [column for column in levels if column in titled or _nests(column, titled[0], levels)]
    if unused := [repr(column.title) for column in others if column.title and column not in levels]:
        log.warning("%s: these columns hold no groups and are not used: %s.", path, ", ".join(unused))
    return levels


def _compare_breadth(one: Column, other: Column) -> int:
    """Negative if the first has more groups, and so narrower ones."""
    pairs = list(zip(one.keys, other.keys, strict=True))
    if one.repeats or other.repeats:  # not merged, so an empty cell is a level that the row skips
        pairs = [pair for pair in pairs if all(pair)]
    return len({key for _, key in pairs if key}) - len({key for key, _ in pairs if key})


def _nests(column: Column, level: Column, order: list[Column]) -> bool:
    """Whether a column under an unknown title is a level too: it groups a level's groups, or divides them."""
    if order.index(column) > order.index(level):
        return _is_above(column, level)
    return len(set(column.keys)) < len(column.keys) and _is_above(level, column)


def _is_above(upper: Column, lower: Column) -> bool:
    """Whether it starts by the lower column's first row, and gives each of that column's groups one name."""
    pairs, heading = [], ""  # in an outline, a name stands above its first group and not beside it
    for group, name in zip(lower.keys, upper.keys, strict=True):
        pairs += [(group, name or heading)] if group else []
        heading = "" if group or upper.repeats else name or heading
    named = {pair for pair in pairs if pair[1]}
    return bool(named) and bool(pairs[0][1] or upper.repeats) and len(named) == len(dict(named))


def _unmerge(path: Path, rows: list[Row], child: Column, levels: list[Column]) -> list[Column]:
    """Fills in merged cells, which a spreadsheet saves as a name and then empty cells.

    Otherwise an empty cell means no group. A column that names no group twice would then have only groups of one,
    which is what tells the two apart.
    """
    groups = {key for level in levels for key in level.keys if key}
    is_group = [key in groups for key in child.keys]  # an empty cell beside one marks a root
    gaps = [  # for each level, the rows where it turns empty
        [n for n in range(1, len(rows)) if level.cells[n - 1] and not level.cells[n] and not is_group[n]]
        for level in levels
    ]
    merges = any(len(own) > 1 and not level.repeats for level, own in zip(levels, gaps, strict=True))
    filled: list[Column] = []
    for depth, (level, own) in reversed(list(enumerate(zip(levels, gaps, strict=True)))):
        if level.repeats:
            merged, unclear = False, len(own) > 2 * level.repeats
        elif not own or merges:
            merged, unclear = bool(own), False
        else:  # one gap: little to go by
            written_out = not level.cells[0] or any(broader.repeats for broader in levels[depth + 1 :])
            merged, unclear = not written_out, not written_out and level.position > child.position
        if unclear:
            raise CtxError(
                f"{path}, line {rows[own[0]].line}: the empty cell under {level.cells[own[0] - 1]!r} may be a merged "
                "cell or mean no parent. Repeat the parent in each of its rows, and write - where there is none."
            )
        filled.insert(0, _fill_down(level, filled) if merged else level)
    return filled


def _fill_down(level: Column, broader: list[Column]) -> Column:
    """A merged cell ends where a broader group does."""
    cells = list(level.cells)
    for n in range(1, len(cells)):
        if not cells[n] and all(column.cells[n] == column.cells[n - 1] for column in broader):
            cells[n] = cells[n - 1]
    return replace(level, cells=cells)


def _pairs(child: Column, levels: list[Column]) -> list[tuple[str, str]]:
    """Each group holds the name before it in the row, if all rows agree on that, or else the row's class.

    So neither a column of second parents nor `other` under two headings puts a class where no row has it.
    """
    chains = [[name] if name else [] for name in child.cells]
    for level in levels:
        for chain, cell, key in zip(chains, level.cells, level.keys, strict=True):
            chain += [cell] if key else []
    above: dict[str, set[str]] = {}  # the groups that follow a group in every row where any does
    for keys in ([name_key(name) for name in chain] for chain in chains):
        for depth, key in enumerate(keys[1:-1], 1):
            above[key] = above.get(key, set(keys)) & set(keys[depth + 1 :])
    pairs = [(name, "") for name in child.cells if name]
    for chain in chains:
        for depth, parent in enumerate(chain[1:], 1):
            below = [name for name in chain[1:depth] if name_key(parent) in above[name_key(name)]]
            pairs.append(((below or chain[:1])[-1], parent))
    return [(name, parent) for name, parent in pairs if not parent or name_key(name) != name_key(parent)]
