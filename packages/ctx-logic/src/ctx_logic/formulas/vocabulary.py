"""The sorts and predicates that formulas may name."""

from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor

from ctx_core import CtxError
from ctx_core.tables import Names
from ctx_logic.formulas.syntax import Atom, FormulaError, Quantified, position_of

LISTED_NAMES = 12
Pick = int | slice | list[int] | None  # an index along one dimension; None is all of it


def look_up(name: str, known: Names, kind: str) -> int:
    """The index of `name`, or an error that points at it."""
    if (index := known.find(name)) is not None:
        return index
    choices = ", ".join(known.names[:LISTED_NAMES]) + (", ..." if len(known.names) > LISTED_NAMES else "")
    raise FormulaError(f"unknown {kind} {known.describe([str(name)])}. Known: {choices or 'none'}.", position_of(name))


class Vocabulary:
    """`predicates` gives each predicate's argument sorts, and `members` the names in the sorts that have names.

    Any other sort, such as a batch of images, takes its size from the logits. A variable of one named sort may
    fill an argument of another that holds all of its members.
    """

    def __init__(
        self, predicates: Mapping[str, Sequence[str]], members: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.predicates = {name: tuple(sorts) for name, sorts in predicates.items()}
        self.members = {sort: Names(names) for sort, names in (members or {}).items()}
        self._predicates = Names(self.predicates)
        self._sorts = Names(dict.fromkeys([*(sort for sorts in predicates.values() for sort in sorts), *self.members]))

    def predicate(self, atom: Atom) -> tuple[str, tuple[str, ...]]:
        """The predicate's declared spelling and argument sorts."""
        name = self._predicates.names[look_up(atom.name, self._predicates, "predicate")]
        sorts = self.predicates[name]
        if len(sorts) != len(atom.arguments):
            problem = f"{name} takes {len(sorts)} arguments ({', '.join(sorts)}), not {len(atom.arguments)}."
            raise FormulaError(problem, position_of(atom.name))
        return name, sorts

    def sort_of(self, formula: Quantified) -> str:
        if formula.sort is not None:
            return self._sorts.names[look_up(formula.sort, self._sorts, "sort")]
        for atom in formula.atoms():
            if formula.variable in atom.arguments:
                return self.predicate(atom)[1][atom.arguments.index(formula.variable)]
        problem = f"the variable '{formula.variable}' is never used. Use it or remove it."
        raise FormulaError(problem, position_of(formula.variable))

    def pick(self, argument: str, own_sort: str | None, sort: str) -> Pick:
        """What a variable of `own_sort`, or a constant, selects along a dimension of `sort`."""
        if own_sort == sort:
            return None
        if own_sort is None and sort in self.members:
            return look_up(argument, self.members[sort], f"member of {sort}")
        if own_sort is None:
            problem = f"'{argument}' is not bound. Start with `forall {argument}:` or `exists {argument}:`."
            raise FormulaError(problem, position_of(argument))
        if own_sort in self.members and sort in self.members:
            found = [self.members[sort].find(name) for name in self.members[own_sort].names]
            if len(rows := [row for row in found if row is not None]) == len(found):
                start = rows[0] if rows else 0
                return slice(start, start + len(rows)) if rows == list(range(start, start + len(rows))) else rows
        raise FormulaError(f"'{argument}' ranges over {own_sort}, but {sort} belongs here.", position_of(argument))

    def sizes(self, tables: Mapping[str, Tensor], predicates: Iterable[str]) -> dict[str, int]:
        """Each sort's size, after checking that the logits of these predicates agree on it."""
        sizes = {sort: len(names.names) for sort, names in self.members.items()}
        for name in predicates:
            if name not in tables:
                raise CtxError(f"No logits were given for the predicate '{name}'.")
            sorts, shape = self.predicates[name], list(tables[name].shape)
            if len(shape) != len(sorts) or shape != [sizes.setdefault(*p) for p in zip(sorts, shape, strict=True)]:
                wanted = ", ".join(f"{sort}={sizes.get(sort, 'any')}" for sort in sorts)
                raise CtxError(f"The logits of '{name}' have shape {shape}, not [{wanted}].")
        return sizes
