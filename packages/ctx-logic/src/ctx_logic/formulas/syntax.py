"""First-order formulas as plain trees. In Python, `~`, `&`, `^`, `|` and `>>` are not, and, xor, or and implies."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from ctx_core import CtxError

MAX_DEPTH = 64
KEYWORDS = ("not", "and", "or", "implies", "iff", "forall", "exists", "in")
BARE_NAME = r"\w(?:[\w.+]|-(?!>))*"


class FormulaError(CtxError):
    """A mistake in a formula. `position` counts characters of its text from 0, when it came from text."""

    def __init__(self, problem: str, position: int | None = None) -> None:
        super().__init__(problem)
        self.position = position

    def pointing_into(self, text: str, source: str) -> "FormulaError":
        """The same mistake with its column, above a picture of the place."""
        if self.position is None:
            return FormulaError(f"{source}: {self}")
        start = max(0, self.position - 60)
        excerpt = "".join(c if c.isprintable() else " " for c in text[start : self.position + 30])
        caret = " " * (self.position - start) + "^"
        return FormulaError(f"{source}, column {self.position + 1}: {self}\n  {excerpt}\n  {caret}")


class Name(str):
    """A name that remembers where it stood in the text."""

    position: int | None = None


def position_of(name: str) -> int | None:
    return name.position if isinstance(name, Name) else None


def quoted(name: str) -> str:
    if re.fullmatch(BARE_NAME, name) and name.lower() not in KEYWORDS:
        return name
    return f"'{name}'" if '"' in name else f'"{name}"'


@dataclass(frozen=True)
class Formula:
    """A node of a formula's tree. Build one with `parse`, or from an `Atom` with `~ & ^ | >>` and `iff`."""

    depth: int = field(init=False, default=0, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "depth", max((child.depth + 1 for child in self.children), default=0))
        if self.depth > MAX_DEPTH:
            raise FormulaError(f"the formula nests more than {MAX_DEPTH} deep. Split it into several rules.")

    @property
    def children(self) -> tuple["Formula", ...]:
        return tuple(value for value in vars(self).values() if isinstance(value, Formula))

    def atoms(self) -> Iterator["Atom"]:
        for child in self.children:
            yield from child.atoms()

    def __invert__(self) -> "Formula":
        return Not(self)

    def __and__(self, other: "Formula") -> "Formula":
        return And((*self.parts, other) if isinstance(self, And) else (self, other))

    def __or__(self, other: "Formula") -> "Formula":
        return Or((*self.parts, other) if isinstance(self, Or) else (self, other))

    def __xor__(self, other: "Formula") -> "Formula":
        return Xor(self, other)

    def __rshift__(self, other: "Formula") -> "Formula":
        return Implies(self, other)

    def iff(self, other: "Formula") -> "Formula":
        return Iff(self, other)

    def __bool__(self) -> bool:
        raise TypeError("Python's `and`, `or` and `not` cannot join formulas. Use &, | and ~.")

    def __str__(self) -> str:
        """A connective stands between its operands, by the name of its class."""
        return f" {type(self).__name__.lower()} ".join(child._operand() for child in self.children)

    def _operand(self) -> str:
        return str(self) if isinstance(self, Atom | Not | ExactlyOneOf) else f"({self})"


@dataclass(frozen=True)
class Atom(Formula):
    """An argument is a variable if a quantifier binds it, and otherwise the name of a member of its sort.

    `Atom("true")` and `Atom("false")` are the constants, unless something else has that name.
    """

    name: str
    arguments: tuple[str, ...] = ()

    def __call__(self, *arguments: str) -> "Atom":
        return Atom(self.name, arguments)

    def atoms(self) -> Iterator["Atom"]:
        yield self

    def __str__(self) -> str:
        return quoted(self.name) + (f"({', '.join(map(quoted, self.arguments))})" if self.arguments else "")


@dataclass(frozen=True)
class Equal(Formula):
    """`Equal("x", "y")`: a variable stands for the same member as another variable, or as a member's name."""

    left: str
    right: str

    def __str__(self) -> str:
        return f"{quoted(self.left)} = {quoted(self.right)}"


@dataclass(frozen=True)
class Not(Formula):
    body: Formula

    def __str__(self) -> str:
        return f"not {self.body._operand()}"


@dataclass(frozen=True)
class Junction(Formula):
    parts: tuple[Formula, ...]

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.parts


class And(Junction):
    pass


class Or(Junction):
    pass


class ExactlyOneOf(Junction):
    """`ExactlyOneOf((a, b, c))`: one of the parts holds, and no other."""

    def __str__(self) -> str:
        return f"exactly one of ({', '.join(map(str, self.parts))})"


@dataclass(frozen=True)
class Conditional(Formula):
    left: Formula
    right: Formula


class Implies(Conditional):
    pass


class Iff(Conditional):
    pass


class Xor(Conditional):
    pass


@dataclass(frozen=True)
class Quantified(Formula):
    """Without a `sort`, the variable ranges over the sort of the first argument that it fills."""

    word: ClassVar[str]
    variable: str
    body: Formula
    sort: str | None = None

    def __str__(self) -> str:
        sort = "" if self.sort is None else f" in {quoted(self.sort)}"
        return f"{self.word} {quoted(self.variable)}{sort}: {self.body}"


class ForAll(Quantified):
    """`ForAll("x", body, sort)`: the `and` of the body over the sort's members."""

    word = "forall"


class Exists(Quantified):
    """`Exists("x", body, sort)`: the `or` of the body over the sort's members."""

    word = "exists"


class ExactlyOne(Quantified):
    """`ExactlyOne("x", body, sort)`: the body holds for one member of the sort, and for no other."""

    word = "exactly one"
