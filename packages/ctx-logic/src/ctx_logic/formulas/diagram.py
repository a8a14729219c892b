"""Ordered decision diagrams over variables of any number of values, and weighted model counting on them."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from torch import Tensor

from ctx_core.storage import rows_by
from ctx_logic.formulas import syntax
from ctx_logic.formulas.connectives import log_sum
from ctx_logic.formulas.syntax import Formula, FormulaError

MAX_EDGES = 20_000
MAX_STEPS = 200_000  # branches followed while building
FALSE, TRUE = 0, 1
Choice = tuple[int, int, int]  # of nodes: if, then, else


class Test(NamedTuple):
    """An atom's meaning: this variable, which has `size` values, takes this one."""

    variable: int
    size: int
    value: int


class Diagram:
    """Each node asks for one variable's value, and every assignment follows one path to true or false.

    The paths exclude each other, so the formula's probability is the sum of those that end in true.
    """

    def __init__(self, formula: Formula, meaning: Callable[[syntax.Atom], Test | bool]) -> None:
        builder = _Builder(meaning)
        self.root = builder.build(formula)
        self.nodes: dict[int, tuple[int, dict[int, list[int]]]] = {}  # parents first: variable, values by child
        variables, reached = list(builder.levels), {self.root}
        for node in range(self.root, TRUE, -1):
            if node in reached:
                level, children = builder.nodes[node]
                self.nodes[node] = variables[level], rows_by(children)
                reached.update(children)
        self.variables = {variable for variable, _ in self.nodes.values()}  # those that can change the outcome
        self.n_edges = sum(len(edges) for _, edges in self.nodes.values())
        if self.n_edges > MAX_EDGES:
            raise FormulaError(f"its decision diagram has over {MAX_EDGES:,} edges, the limit. Simplify it.")

    def logit(self, logs: dict[int, Tensor], zeros: Tensor) -> Tensor:
        """log P(true) - log P(false) [N], from the log probabilities [size, N] of each variable's values."""
        arriving = {FALSE: [zeros - math.inf], TRUE: [zeros - math.inf]} if not self.nodes else {}
        arriving[self.root] = [zeros]
        for node, (variable, edges) in self.nodes.items():
            mass, rows = log_sum(arriving.pop(node)), logs[variable].unbind()
            for child, values in edges.items():
                arriving.setdefault(child, []).append(mass + log_sum([rows[value] for value in values]))
        return log_sum(arriving[TRUE]) - log_sum(arriving[FALSE])


class _Builder:
    """Bryant's algorithm. Nodes are numbers, children first, and equivalent formulas get the same one."""

    def __init__(self, meaning: Callable[[syntax.Atom], Test | bool]) -> None:
        self.meaning, self.steps = meaning, 0
        self.levels: dict[int, int] = {}  # by variable, in order of appearance, which keeps related ones close
        self.nodes: list[tuple[int, tuple[int, ...]]] = [(MAX_STEPS, ())] * 2  # level and children; leaves lie deepest
        self._numbers: dict[tuple[int, tuple[int, ...]], int] = {}
        self._chosen: dict[Choice, int] = {}

    def build(self, formula: Formula) -> int:
        if isinstance(formula, syntax.Atom):
            if isinstance(meaning := self.meaning(formula), bool):
                return TRUE if meaning else FALSE
            variable, size, value = meaning
            level = self.levels.setdefault(variable, len(self.levels))
            return self._node(level, (TRUE if each == value else FALSE for each in range(size)))
        parts = [self.build(child) for child in formula.children]
        if isinstance(formula, syntax.Not):
            return self._choose(parts[0], FALSE, TRUE)
        if isinstance(formula, syntax.Implies):
            return self._choose(parts[0], parts[1], TRUE)
        if isinstance(formula, syntax.Iff):
            return self._choose(parts[0], parts[1], self._choose(parts[1], FALSE, TRUE))
        if isinstance(formula, syntax.Xor):
            return self._choose(parts[0], self._choose(parts[1], FALSE, TRUE), parts[1])
        parts.sort(key=lambda part: -self.nodes[part][0])  # from the bottom up, a long chain takes linear time
        if isinstance(formula, syntax.ExactlyOneOf):
            none, one = TRUE, FALSE  # of the parts so far
            for part in parts:
                none, one = self._choose(part, FALSE, none), self._choose(part, none, one)
            return one
        if isinstance(formula, syntax.And):
            return functools.reduce(lambda rest, part: self._choose(part, rest, FALSE), parts)
        return functools.reduce(lambda rest, part: self._choose(part, TRUE, rest), parts)

    def _node(self, level: int, children: Iterable[int]) -> int:
        node = level, tuple(children)
        if len(set(node[1])) == 1:
            return node[1][0]
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self._numbers[node]

    def _choose(self, condition: int, then: int, otherwise: int) -> int:
        """If-then-else. It keeps its own stack, since a diagram may be deeper than Python's."""
        stack = [wanted := (condition, then, otherwise)]
        while stack:
            if self._known(choice := stack[-1]) is not None:
                stack.pop()
                continue
            parts = [self.nodes[part] for part in choice]
            level, top = min(parts)
            split = [kids if own == level else [n] * len(top) for n, (own, kids) in zip(choice, parts, strict=True)]
            branches: list[Choice] = list(zip(*split, strict=True))
            if unknown := [branch for branch in branches if self._known(branch) is None]:
                stack += unknown
                continue
            self._chosen[choice] = self._node(level, map(self._chosen.__getitem__, branches))
            self.steps += len(branches)
            if self.steps > MAX_STEPS:
                raise FormulaError(f"its decision diagram takes over {MAX_STEPS:,} steps, the limit. Simplify it.")
        return self._chosen[wanted]

    def _known(self, choice: Choice) -> int | None:
        condition, then, otherwise = choice
        if condition in (FALSE, TRUE) or then == otherwise:
            self._chosen[choice] = then if condition == TRUE else otherwise
        return self._chosen.get(choice)
