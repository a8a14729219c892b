"""Formulas over plain names, such as `cycling and not (sitting or sleeping)`."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from ctx_core.tables import Names
from ctx_logic.formulas import syntax
from ctx_logic.formulas.compiler import RuleLoss
from ctx_logic.formulas.parser import parse
from ctx_logic.formulas.syntax import Formula, FormulaError, position_of
from ctx_logic.formulas.vocabulary import Vocabulary, look_up

MAX_CLAUSES = 4096
Clause = frozenset[int]  # of signed columns, counted from 1


class Proposition:
    """A formula without variables over `names`, which may be spelt in any case and with any word separator."""

    def __init__(self, text: str, names: Sequence[str], source: str = "Formula") -> None:
        self.formula, self.names, self.source = parse(text, source), Names(names), source
        self._columns: dict[str, int] = {}
        try:
            body = self._over_items(self.formula)
        except FormulaError as error:
            raise error.pointing_into(text, source) from None
        self.used = sorted(set(self._columns.values()))  # the indices of the names that occur
        vocabulary = Vocabulary({str(column): ["items"] for column in self.used})
        self._rule = RuleLoss(syntax.ForAll("x", body), vocabulary)

    def __call__(self, logits: Tensor) -> Tensor:
        """The formula's logit [...], with no margin, from the logit of each name [..., C]."""
        rows = logits.reshape(-1, len(self.names.names))
        return self._rule.instances({str(column): rows[:, column] for column in self.used}).reshape(logits.shape[:-1])

    def clauses(self) -> Tensor:
        """The conjunctive normal form [R, C] of +1, -1 and 0: the formula is the `and` of its rows' `or`s.

        A formula that is always true has no rows. When a name occurs in several rows, their `and` has the same
        truth table as the formula but another logit.
        """
        found = sorted(map(sorted, self._normal_forms(self.formula, True, {})))
        table = torch.zeros(len(found), len(self.names.names), dtype=torch.int64)
        for row, clause in zip(table, found, strict=True):
            row[[abs(literal) - 1 for literal in clause]] = torch.tensor(clause).sign()
        return table

    def _over_items(self, formula: Formula) -> Formula:
        if isinstance(formula, syntax.Atom) and not formula.arguments:
            self._columns[formula.name] = look_up(formula.name, self.names, "name")
            return syntax.Atom(str(self._columns[formula.name]), ("x",))
        if isinstance(formula, syntax.Atom | syntax.Quantified):
            place = formula.name if isinstance(formula, syntax.Atom) else formula.variable
            raise FormulaError("use only names, not, and, or, implies and iff here.", position_of(place))
        parts = tuple(map(self._over_items, formula.children))
        return type(formula)(parts) if isinstance(formula, syntax.Junction) else type(formula)(*parts)

    def _normal_forms(self, formula: Formula, true: bool, known: dict[tuple[int, bool], set[Clause]]) -> set[Clause]:
        """The clauses of the formula, or of its negation. `known` keeps a chain of `iff`s from doubling the work."""
        if (key := (id(formula), true)) in known:
            return known[key]
        if isinstance(formula, syntax.Atom):
            return {frozenset([(self._columns[formula.name] + 1) * (1 if true else -1)])}
        # The formula as an `and` of `or`s of its children, each true or false.
        if isinstance(formula, syntax.Iff):
            shape = [[(formula.left, sign), (formula.right, sign != true)] for sign in (True, False)]
        else:
            literals = [(child, true) for child in formula.children]
            if isinstance(formula, syntax.Not | syntax.Implies):
                literals[0] = (literals[0][0], not true)
            shape = [[literal] for literal in literals] if isinstance(formula, syntax.And) == true else [literals]
        clauses: set[Clause] = set()
        for alternatives in shape:
            product: set[Clause] = {frozenset()}
            for child, sign in alternatives:
                factor = self._normal_forms(child, sign, known)
                if len(clauses) + len(product) * len(factor) > MAX_CLAUSES:
                    raise FormulaError(f"{self.source}: it expands to over {MAX_CLAUSES:,} clauses. Simplify it.")
                product = {a | b for a, b in itertools.product(product, factor) if not any(-x in a for x in b)}
            clauses |= product
        known[key] = clauses
        return clauses
