"""The exact probability of a formula over plain names, such as `cycling and not (sitting or sleeping)`."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ctx_core import CtxError
from ctx_core.tables import Names
from ctx_logic.formulas import syntax
from ctx_logic.formulas.diagram import Diagram, Test
from ctx_logic.formulas.normal_form import clauses_of
from ctx_logic.formulas.parser import parse
from ctx_logic.formulas.syntax import Formula, FormulaError, position_of
from ctx_logic.formulas.vocabulary import constant, look_up

NUMBERS_PER_PASS = 1 << 25
ROWS_PER_PASS = 1 << 15  # what stays in a CPU's cache


class Proposition:
    """A formula without variables over `names`, which may be spelt in any case and with any word separator.

    Each of `exclusive` lists the indices of names of which exactly one holds, with the softmax of their logits as
    its probability. Those groups and the other names are independent of each other.
    """

    def __init__(
        self, text: str, names: Sequence[str], source: str = "Formula", exclusive: Iterable[Iterable[int]] = ()
    ) -> None:
        self.formula, self.names, self.source = parse(text, source), Names(names), source
        groups = [list(group) for group in exclusive]
        grouped = [column for group in groups for column in group]
        if len(set(grouped) & set(range(len(names)))) < len(grouped):
            raise CtxError(f"{source}: `exclusive` takes indices of the {len(names)} names, each at most once.")
        self._groups = {column: group for group in groups for column in group}
        self._columns: dict[str, int] = {}
        self._constants: dict[str, bool] = {}
        try:
            self._look_up(self.formula)
            self._diagram = Diagram(self.formula, self._meaning)
        except FormulaError as error:
            raise error.pointing_into(text, source) from None
        self.used = sorted(set(self._columns.values()))  # the indices of the names that occur
        # Those whose logits can change the result: none, if it is always true or always false.
        self.relevant = sorted(c for first in self._diagram.variables for c in self._groups.get(first, [first]))

    def __call__(self, logits: Tensor) -> Tensor:
        """The logit [...] of the formula's probability, from the logit of each name [..., C]. At least float32."""
        if logits.shape[-1:] != (width := len(self.names.names),):
            raise CtxError(f"{self.source}: the logits have shape {list(logits.shape)}, not [..., {width}].")
        rows = logits.reshape(-1, width).to(torch.promote_types(logits.dtype, torch.float32))
        size = min(ROWS_PER_PASS, NUMBERS_PER_PASS // (self._diagram.n_edges + 1))
        return torch.cat([self._logit(part.T) for part in rows.split(size)]).reshape(logits.shape[:-1])

    def clauses(self) -> Tensor:
        """The conjunctive normal form [R, C] of +1, -1 and 0: the formula is the `and` of its rows' `or`s.

        A formula that is always true has no rows. The rows say nothing about `exclusive`.
        """
        try:
            found = sorted(map(sorted, clauses_of(self.formula, self._columns, self._constants)))
        except FormulaError as error:
            raise error.pointing_into("", self.source) from None
        table = torch.zeros(len(found), len(self.names.names), dtype=torch.int64)
        for row, clause in zip(table, found, strict=True):
            row[[abs(literal) - 1 for literal in clause]] = torch.tensor(clause, dtype=torch.int64).sign()
        return table

    def _look_up(self, formula: Formula) -> None:
        if isinstance(formula, syntax.Atom) and not formula.arguments:
            if (value := constant(formula, self.names.names)) is None:
                self._columns[formula.name] = look_up(formula.name, self.names, "name")
            else:
                self._constants[formula.name] = value
        elif isinstance(formula, syntax.Equal):
            raise FormulaError(
                "`=` and `!=` compare variables. Between names, use iff or xor.", position_of(formula.left)
            )
        elif isinstance(formula, syntax.Atom | syntax.Quantified):
            place = formula.name if isinstance(formula, syntax.Atom) else formula.variable
            raise FormulaError(
                "use only names, not, and, xor, or, implies, iff and `exactly one of (...)` here.", position_of(place)
            )
        for child in formula.children:
            self._look_up(child)

    def _meaning(self, atom: syntax.Atom) -> Test | bool:
        """A group is one variable, which goes by its first column. Any other name is a variable of no and yes."""
        if atom.name in self._constants:
            return self._constants[atom.name]
        group = self._groups.get(column := self._columns[atom.name])
        return Test(group[0], len(group), group.index(column)) if group else Test(column, 2, 1)

    def _logit(self, columns: Tensor) -> Tensor:
        logs = {
            first: _log_softmax(columns[self._groups[first]])
            if first in self._groups
            else logsigmoid(torch.stack([-columns[first], columns[first]]))
            for first in self._diagram.variables
        }
        return self._diagram.logit(logs, zeros=columns[:0].sum(0))  # even a constant result has a gradient


def _log_softmax(logits: Tensor) -> Tensor:
    """Over the classes of [K, N]. A logit of +inf leaves the finite ones no chance."""
    top = logits.detach().amax(0)
    return torch.where(top.isinf(), torch.where(logits == top, 0.0, -math.inf), logits).log_softmax(0)
