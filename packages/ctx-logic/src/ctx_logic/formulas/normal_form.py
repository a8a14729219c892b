"""The conjunctive normal form of a formula without variables."""

import itertools
from collections.abc import Iterable, Mapping

from ctx_logic.formulas import syntax
from ctx_logic.formulas.syntax import Formula, FormulaError

MAX_CLAUSES = 4096
Clause = frozenset[int]  # of signed columns, counted from 1


def clauses_of(whole: Formula, columns: Mapping[str, int], constants: Mapping[str, bool]) -> set[Clause]:
    """The formula is the `and` of these `or`s."""
    known: dict[tuple[int, bool], set[Clause]] = {}  # keeps a chain of `iff`s from doubling the work

    def expand(formula: Formula, true: bool) -> set[Clause]:
        if (key := (id(formula), true)) in known:
            return known[key]
        if isinstance(formula, syntax.Atom):
            if formula.name in constants:
                return set() if constants[formula.name] == true else {frozenset()}
            return {frozenset([(columns[formula.name] + 1) * (1 if true else -1)])}
        clauses: set[Clause] = set()
        for alternatives in _shape(formula, true):
            product: set[Clause] = {frozenset()}
            for child, sign in alternatives:
                factor = expand(child, sign)
                if len(clauses) + len(product) * len(factor) > MAX_CLAUSES:
                    raise FormulaError(f"it expands to over {MAX_CLAUSES:,} clauses. Simplify it.")
                product = {a | b for a, b in itertools.product(product, factor) if not any(-x in a for x in b)}
            clauses |= product
        known[key] = clauses
        return clauses

    return expand(whole, True)


def _shape(formula: Formula, true: bool) -> Iterable[list[tuple[Formula, bool]]]:
    """The formula, or its negation, as an `and` of `or`s of its children, each true or false."""
    if isinstance(formula, syntax.Iff | syntax.Xor):
        alike = isinstance(formula, syntax.Iff) == true
        return [[(formula.left, sign), (formula.right, sign != alike)] for sign in (True, False)]
    literals = [(child, true) for child in formula.children]
    if isinstance(formula, syntax.ExactlyOneOf):
        parts = formula.parts
        if true:  # some part holds, and no two do
            return itertools.chain([literals], ([(a, False), (b, False)] for a, b in itertools.combinations(parts, 2)))
        return ([(part, j != i) for j, part in enumerate(parts)] for i in range(len(parts)))  # each implies another
    if isinstance(formula, syntax.Not | syntax.Implies):
        literals[0] = (literals[0][0], not true)
    return [[literal] for literal in literals] if isinstance(formula, syntax.And) == true else [literals]
