"""Groups of classes, from a table of their parents. A parent may have parents, and anything may have several."""

import graphlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctx_core.errors import CtxError
from ctx_core.hierarchy.table import read_pairs
from ctx_core.tables import Names, name_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hierarchy:
    """Named groups of classes, which may nest and overlap. A class is known by its index."""

    groups: dict[str, list[int]]  # each group's classes at any depth, the narrower groups first
    parents: list[list[str]]  # each class's own groups

    def siblings(self, index: int) -> list[int]:
        """The other classes under this class's own parents."""
        return sorted({other for parent in self.parents[index] for other in self.groups[parent]} - {index})

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[int | str, str]], n_classes: int) -> "Hierarchy":
        """From (child, parent) pairs, where a child is a class's index or a group. Raises `graphlib.CycleError`."""
        children: dict[int | str, list[int | str]] = {}
        parents: list[list[str]] = [[] for _ in range(n_classes)]
        for child, parent in dict.fromkeys(edges):
            children.setdefault(parent, []).append(child)
            if isinstance(child, int):
                parents[child].append(parent)
        groups: dict[str, list[int]] = {}
        for node in graphlib.TopologicalSorter(children).static_order():
            if isinstance(node, str):
                below = [[child] if isinstance(child, int) else groups[child] for child in children.get(node, [])]
                groups[node] = below[0] if len(below) == 1 else sorted(set().union(*below))
        return cls({name: members for name, members in groups.items() if members}, parents)


def read_hierarchy(path: str | Path, classes: Sequence[str]) -> Hierarchy:
    """Every class needs a row; an empty parent means none. Rows about other classes are named in a warning."""
    known = Names(classes)
    pairs = read_pairs(Path(path), known)
    spellings = {name_key(parent): parent for _, parent in reversed(pairs) if parent}
    edges: list[tuple[int | str, str]] = []
    placed, strangers = set(), []
    for child, parent in pairs:
        index, group = known.find(child), spellings.get(name_key(child))
        placed.add(index)
        if index is None and group is None:
            strangers.append(child)
        elif parent:
            above = spellings[name_key(parent)]
            edges += [(node, above) for node in (index, group) if node is not None]
    for group in spellings.values():  # a class with subclasses belongs to the group of its name
        if (index := known.find(group)) is not None:
            placed.add(index)
            edges.append((index, group))

    unmatched = f"no class matches {known.describe(dict.fromkeys(strangers))}" if strangers else ""
    if missing := [repr(name) for index, name in enumerate(classes) if index not in placed]:
        also = f"; and {unmatched}" if strangers else ""
        raise CtxError(f"{path} has no row for {', '.join(missing)}{also}. Give each class a `class,parent` row.")
    try:
        hierarchy = Hierarchy.from_edges(edges, len(classes))
    except graphlib.CycleError as error:
        raise CtxError(f"{path} has a cycle: {' -> '.join(error.args[1])}. Remove one of these rows.") from error
    if strangers:
        log.warning("%s: %s, so those rows are not used.", path, unmatched)
    return hierarchy
