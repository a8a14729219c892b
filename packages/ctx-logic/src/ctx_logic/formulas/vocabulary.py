"""The sorts and predicates that formulas may name."""

import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor

from ctx_core import CtxError
from ctx_core.tables import Names, name_key
from ctx_logic.formulas.declarations import Declaration, Facts, Logits, is_binary
from ctx_logic.formulas.syntax import Atom, FormulaError, Quantified, position_of

LISTED_NAMES = 12
CONSTANTS = {"true": True, "false": False}
Pick = int | slice | list[int] | None  # an index along one dimension; None is all of it
log = logging.getLogger(__name__)


def look_up(name: str, known: Names, kind: str) -> int:
    """The index of `name`, or an error that points at it."""
    if (index := known.find(name)) is not None:
        return index
    choices = ", ".join(known.names[:LISTED_NAMES]) + (", ..." if len(known.names) > LISTED_NAMES else "")
    raise FormulaError(f"unknown {kind} {known.describe([str(name)])}. Known: {choices or 'none'}.", position_of(name))


def constant(atom: Atom, taken: Iterable[str]) -> bool | None:
    """The value of `true` or `false`. None for any other atom, and where one of the `taken` names is spelt so."""
    key = atom.name.casefold()
    return CONSTANTS[key] if key in CONSTANTS and not atom.arguments and key not in map(name_key, taken) else None


class Vocabulary:
    """`predicates` declares each predicate, and `members` gives the names in the sorts that have names.

    A declaration is `Logits`, `Softmax`, `Probabilities` or `Facts` of the argument sorts; a plain list of sorts is
    logits. A sort without members, such as a batch of images, takes its size from the tables. A variable of one
    named sort may fill an argument of another that holds all of its members.
    """

    def __init__(
        self, predicates: Mapping[str, Declaration | Sequence[str]], members: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.declarations = {
            name: given if isinstance(given, Declaration) else Logits(*given) for name, given in predicates.items()
        }
        self.predicates = {name: declaration.sorts for name, declaration in self.declarations.items()}
        self._unchecked = {name for name, given in predicates.items() if not isinstance(given, Declaration)}
        self.members = {sort: Names(names) for sort, names in (members or {}).items()}
        self._predicates = Names(self.predicates)
        self._sorts = Names(dict.fromkeys(itertools.chain(*self.predicates.values(), self.members)))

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
        problem = f"the variable '{formula.variable}' is never used in a predicate. Give its sort with `in`."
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

    def logits(self, name: str, table: Tensor, like: Tensor) -> Tensor:
        """A predicate's logits. A table of booleans, or of the integers 0 and 1, is facts whatever was declared."""
        if not table.is_floating_point():
            declaration = Facts() if is_binary(table) else self.declarations[name]
            return declaration.logits(table.to(like), name)
        if name in self._unchecked:  # only the first table, since looking waits for the device
            self._unchecked.remove(name)
            if not table.requires_grad and is_binary(table) and table.any():
                log.warning(
                    "'%s' holds only 0 and 1, which are read as logits. Declare it as `Facts` or `Logits`.", name
                )
        return self.declarations[name].logits(table, name)

    def sizes(self, tables: Mapping[str, Tensor], predicates: Iterable[str]) -> dict[str, int]:
        """Each sort's size, after checking that the tables of these predicates agree on it."""
        sizes = {sort: len(names.names) for sort, names in self.members.items()}
        for name in predicates:
            if name not in tables:
                raise CtxError(f"No table was given for the predicate '{name}'.")
            sorts, shape = self.predicates[name], list(tables[name].shape)
            if len(shape) != len(sorts) or shape != [sizes.setdefault(*p) for p in zip(sorts, shape, strict=True)]:
                wanted = ", ".join(f"{sort}={sizes.get(sort, 'any')}" for sort in sorts)
                raise CtxError(f"The table of '{name}' has shape {shape}, not [{wanted}].")
        return sizes
