"""Compiles a formula to a module that scores every instance at once.

A subformula's value has one dimension for each variable in scope, outermost first, of size 1 where it is not used.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

import ctx_ops
from ctx_core import CtxError
from ctx_logic.formulas import syntax
from ctx_logic.formulas.connectives import Margin, all_of, any_of, exactly_one, side_by_side
from ctx_logic.formulas.declarations import certain
from ctx_logic.formulas.parser import parse, split_weight
from ctx_logic.formulas.syntax import Formula, FormulaError, position_of
from ctx_logic.formulas.vocabulary import Pick, Vocabulary, constant

MAX_VARIABLES = 8
MAX_INSTANCES = 1 << 26
QUANTIFIERS: dict[type[syntax.Quantified], Callable[[Tensor], Tensor]] = {  # each joins along the last dimension
    syntax.ForAll: lambda logits: -ctx_ops.margin_or(-logits, 0.0),
    syntax.Exists: lambda logits: ctx_ops.margin_or(logits, 0.0),
    syntax.ExactlyOne: exactly_one,
}


class Variable(NamedTuple):
    name: str
    sort: str


class World(NamedTuple):
    tables: Mapping[str, Tensor]  # of logits
    sizes: Mapping[str, int]  # of each sort
    margin: Margin
    like: Tensor  # has the dtype and device to compute with


Scope = tuple[Variable, ...]
Evaluate = Callable[[World], Tensor]


class RuleLoss(nn.Module):
    """`loss = rule(tables, margin)`, where `tables` holds each predicate's table with one dimension an argument.

    The loss is `weight * softplus(-truth)`, which under a leading `forall` is the sum over the instances, or their
    mean. A text may start with a weight of its own, as in `0.5: a implies b`, which multiplies `weight`.
    """

    def __init__(
        self,
        formula: Formula | str,
        vocabulary: Vocabulary,
        reduction: str = "sum",
        source: str = "Formula",
        weight: float = 1.0,
    ) -> None:
        super().__init__()
        if reduction not in ("sum", "mean"):
            raise ValueError(f"reduction is 'sum' or 'mean', not {reduction!r}")
        own_weight, text = split_weight(formula) if isinstance(formula, str) else (1.0, "")
        self.formula = parse(text, source) if isinstance(formula, str) else formula
        self.weight = weight * own_weight
        if not 0 <= self.weight < math.inf:
            raise FormulaError(f"{source}: a weight is a finite number of at least 0, not {self.weight:g}.")
        self.vocabulary, self.reduction = vocabulary, reduction
        self.reads: dict[str, list[list[Pick]]] = {}  # by predicate, what each of its atoms takes of each argument
        self._scopes: set[tuple[str, ...]] = set()
        self._scope: Scope = ()
        body = self.formula
        try:
            while isinstance(body, syntax.ForAll):
                self._scope, body = self._bind(body, self._scope), body.body
            self._conjuncts = self._compile_conjuncts(body, self._scope)
        except FormulaError as error:
            raise error.pointing_into(formula if isinstance(formula, str) else "", source) from None

    def forward(self, tables: Mapping[str, Tensor], margin: Margin = 0.0) -> Tensor:
        world = self._world(tables, margin)
        shape = [world.sizes[variable.sort] for variable in self._scope]
        # softplus(-(a and b)) = softplus(-a) + softplus(-b), so the outermost `and` is never computed.
        first, *others = (logsigmoid(part).expand(shape).sum() for part in self._conjuncts(world))
        total = sum(others, first) if self.weight else first.nan_to_num(neginf=0)  # 0 times infinity is 0 here
        return total * (-self.weight / (max(1, math.prod(shape)) if self.reduction == "mean" else 1))

    def instances(self, tables: Mapping[str, Tensor]) -> Tensor:
        """The truth, with no margin, of each instance of the leading `forall`s: one dimension for each of them."""
        world = self._world(tables, 0.0)
        return _conjoin(self._conjuncts(world)).expand([world.sizes[variable.sort] for variable in self._scope])

    def truth(self, tables: Mapping[str, Tensor]) -> Tensor:
        """The logit of the whole formula, with no margin."""
        return QUANTIFIERS[syntax.ForAll](self.instances(tables).reshape(-1))

    def satisfaction(self, tables: Mapping[str, Tensor]) -> Tensor:
        """The instances' mean probability of being true; 1 when there are none."""
        instances = self.instances(tables)
        return instances.sigmoid().mean() if instances.numel() else instances.new_ones(())

    def extra_repr(self) -> str:
        return str(self.formula) if self.weight == 1 else f"{self.weight:g}: {self.formula}"

    def __reduce__(self) -> tuple[type, tuple[Formula, Vocabulary, str, str, float]]:
        return RuleLoss, (self.formula, self.vocabulary, self.reduction, "Formula", self.weight)

    def _world(self, tables: Mapping[str, Tensor], margin: Margin) -> World:
        sizes = self.vocabulary.sizes(tables, self.reads)
        if any(sort not in sizes for sorts in self._scopes for sort in sorts):  # a sort that is only compared
            sizes = self.vocabulary.sizes(tables, tables.keys() & self.vocabulary.predicates.keys())
        for sorts in self._scopes:
            if unsized := [sort for sort in sorts if sort not in sizes]:
                raise CtxError(f"`{self.formula}` reads no predicate that tells the size of '{unsized[0]}'.")
            if (count := math.prod(sizes[sort] for sort in sorts)) > MAX_INSTANCES:
                raise CtxError(
                    f"`{self.formula}` has {count:,} instances, and the limit is {MAX_INSTANCES:,}. "
                    "Use fewer variables or a smaller batch."
                )
        read = [tables[name] for name in self.reads]
        floats = (table for table in read if table.is_floating_point())
        like = next(floats, torch.empty(0, device=read[0].device if read else None))
        logits = {name: self.vocabulary.logits(name, tables[name], like) for name in self.reads}
        return World(logits, sizes, margin, like)

    def _bind(self, formula: syntax.Quantified, scope: Scope) -> Scope:
        name = formula.variable
        if any(variable.name == name for variable in scope):
            raise FormulaError(f"the variable '{name}' is already bound. Give it another name.", position_of(name))
        if len(scope) == MAX_VARIABLES:
            raise FormulaError(f"more than {MAX_VARIABLES} variables are nested. Split the rule.", position_of(name))
        scope = (*scope, Variable(name, self.vocabulary.sort_of(formula)))
        self._scopes.add(tuple(variable.sort for variable in scope))
        return scope

    def _compile_conjuncts(self, formula: Formula, scope: Scope) -> Callable[[World], list[Tensor]]:
        """The values whose `and` is the formula."""
        if isinstance(formula, syntax.And):
            parts = [self._compile_conjuncts(part, scope) for part in formula.parts]
            return lambda world: [value for part in parts for value in part(world)]
        if isinstance(formula, syntax.Iff | syntax.Xor):
            left, right = self._compile(formula.left, scope), self._compile(formula.right, scope)
            if isinstance(formula, syntax.Xor):  # a xor b is (not a) iff b
                return lambda world: _both_ways(-left(world), right(world), world.margin)
            return lambda world: _both_ways(left(world), right(world), world.margin)
        whole = self._compile(formula, scope)
        return lambda world: [whole(world)]

    def _compile(self, formula: Formula, scope: Scope) -> Evaluate:
        if isinstance(formula, syntax.Atom):
            return self._compile_atom(formula, scope)
        if isinstance(formula, syntax.Equal):
            return self._compile_equality(formula, scope)
        if isinstance(formula, syntax.And | syntax.Iff | syntax.Xor):
            conjuncts = self._compile_conjuncts(formula, scope)
            return lambda world: _conjoin(conjuncts(world))
        if isinstance(formula, syntax.Quantified):
            inner = self._bind(formula, scope)
            body, sort = self._compile(formula.body, inner), inner[-1].sort
            join, outer = QUANTIFIERS[type(formula)], [-1] * len(scope)
            return lambda world: join(body(world).expand(*outer, world.sizes[sort]))
        parts = [self._compile(child, scope) for child in formula.children]
        if isinstance(formula, syntax.Not):
            return lambda world: -parts[0](world)
        if isinstance(formula, syntax.Implies):
            return lambda world: any_of([-parts[0](world), parts[1](world)], world.margin)
        if isinstance(formula, syntax.ExactlyOneOf):
            return lambda world: exactly_one(side_by_side([part(world) for part in parts]))
        return lambda world: any_of([part(world) for part in parts], world.margin)

    def _compile_atom(self, atom: syntax.Atom, scope: Scope) -> Evaluate:
        plain_names = (name for name, sorts in self.vocabulary.predicates.items() if not sorts)
        if (value := constant(atom, plain_names)) is not None:
            return lambda world: certain(torch.full([1] * len(scope), value), world.like)
        name, sorts = self.vocabulary.predicate(atom)
        picks, take = self._compile_arguments(atom.arguments, sorts, scope)
        self.reads.setdefault(name, []).append(picks)
        return lambda world: take(world.tables[name])

    def _compile_equality(self, equal: syntax.Equal, scope: Scope) -> Evaluate:
        """Both sides are numbered within the wider of their sorts, and the numbers compared."""
        sides, members = (equal.left, equal.right), self.vocabulary.members
        if not (sorts := [variable.sort for variable in scope if variable.name in sides]):
            raise FormulaError(f"neither '{equal.left}' nor '{equal.right}' is bound.", position_of(equal.left))
        sort = max(sorts, key=lambda sort: len(members[sort].names) if sort in members else 0)
        left, right = (self._compile_arguments([side], [sort], scope)[1] for side in sides)

        def evaluate(world: World) -> Tensor:
            numbers = torch.arange(world.sizes[sort], device=world.like.device)
            return certain(left(numbers) == right(numbers), world.like)

        return evaluate

    def _compile_arguments(
        self, arguments: Sequence[str], sorts: Sequence[str], scope: Scope
    ) -> tuple[list[Pick], Callable[[Tensor], Tensor]]:
        """What each argument selects, and a function that takes that from a table and lays it out for the scope."""
        bound = [variable.name for variable in scope]
        axes = [bound.index(argument) if argument in bound else None for argument in arguments]
        picks = [
            self.vocabulary.pick(argument, None if axis is None else scope[axis].sort, sort)
            for argument, axis, sort in zip(arguments, axes, sorts, strict=True)
        ]
        used = [axis for axis in axes if axis is not None]
        order = sorted(set(used))
        spread = tuple(slice(None) if axis in used else None for axis in range(len(scope)))

        def take(table: Tensor) -> Tensor:
            for dim, pick in reversed(list(enumerate(picks))):
                if pick is not None:
                    table = table[(*[slice(None)] * dim, pick)]
            if used != order:  # transposes, and takes the diagonal of p(x, x)
                table = torch.einsum(table, used, order)
            return table if len(order) == len(scope) else table[spread]

        return picks, take


def _both_ways(left: Tensor, right: Tensor, margin: Margin) -> list[Tensor]:
    literals = side_by_side([-left, right])
    return [ctx_ops.margin_or(literals, margin), ctx_ops.margin_or(-literals, margin)]


def _conjoin(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else all_of(parts)
