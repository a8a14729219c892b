"""Every channel of the geometry backbone: a selection, a way to sum it up, and a term."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ctx_bongard.induction.perception.drawing import Drawing
from ctx_bongard.induction.perception.things import Thing
from ctx_bongard.induction.vocabulary.members import Members
from ctx_bongard.induction.vocabulary.relations import COMPARISONS, RELATIONS
from ctx_bongard.induction.vocabulary.selections import PAIRS, SELECTIONS, Selection
from ctx_bongard.induction.vocabulary.terms import FLAG, NAN, TALLY, Term, compressed

ABSENT = -10.0  # stands for a measurement that does not apply; every other value is above it
BY_NOUN = {selection.noun: selection for selection in SELECTIONS}
COUNT = Term("count", "", "", TALLY, 12, compressed)
PRESENCE = Term("presence", "", "", FLAG, 4, lambda count: count > 0)
PARITY = Term("parity", "even in number", "odd in number", FLAG, 0.7, lambda count: count % 2 if count < 13 else NAN)
COUNTS = [COUNT, PRESENCE, PARITY]
SHARES = {"count": 0.2, "mean": 0.15, "least": 0.15, "most": 0.15, "range": 0.08, "together": 0.27}
SUMMARIES = ("mean", "least", "most", "range")


class Measurement(NamedTuple):
    """`form` is `one` for a selection of one thing, `against` for a relation, or else a key of `SHARES`."""

    selection: Selection
    form: str
    term: Term
    prior: float
    other: Selection | None = None

    @property
    def name(self) -> str:
        summary = f"{self.form} " if self.form in SUMMARIES else ""
        return f"{self.selection.noun}{f' against {self.other.noun}' if self.other else ''}: {summary}{self.term.name}"

    def things(self, drawing: Drawing) -> list[Sequence[Thing]]:
        """What it is about in a drawing: one list, or two for a relation."""
        things = self.selection.pick(drawing)
        if self.form in ("least", "most"):
            values = np.array([self.term.measure(thing) for thing in things], float)
            extreme = (np.fmin if self.form == "least" else np.fmax).reduce(values, initial=NAN)
            things = [thing for thing, value in zip(things, values, strict=True) if value == extreme]
        return [things, self.other.pick(drawing)] if self.other else [things]


@functools.cache
def measurements() -> list[Measurement]:
    """In the order of `measure`. A prior is that of choosing the selection, then the form, then the term."""
    total = sum(selection.weight for selection in SELECTIONS) + sum(weight for *_, weight in PAIRS)

    def each(
        selection: Selection, form: str, terms: list[Term], weight: float, other: Selection | None = None
    ) -> list[Measurement]:
        share = weight / total / max(sum(term.weight for term in terms), 20)
        return [Measurement(selection, form, term, share * term.weight, other) for term in terms]

    found = []
    for s in SELECTIONS:
        if s.arrangements is None:
            found += each(s, "one", s.attributes, s.weight)
            continue
        forms = {"count": COUNTS, **dict.fromkeys(SUMMARIES, s.attributes), "together": s.arrangements}
        for form, terms in forms.items():
            found += each(s, form, terms, s.weight * SHARES[form])
    for first, second, weight in PAIRS:
        found += each(BY_NOUN[first], "against", _comparisons(first, second) + RELATIONS, weight, BY_NOUN[second])
    return found


def measure(drawing: Drawing) -> np.ndarray:
    """A value for each of `measurements()`, in float32."""
    with np.errstate(all="ignore"):
        values = np.concatenate(list(_Survey(drawing).values()), dtype=np.float32)
    return np.where(np.isfinite(values), values.clip(ABSENT + 1), np.float32(ABSENT))


class _Survey:
    """Measures one drawing. Many selections pick the same things, so nothing is worked out twice."""

    def __init__(self, drawing: Drawing) -> None:
        self.picked = {selection.noun: tuple(selection.pick(drawing)) for selection in SELECTIONS}
        self.members = {things: Members(things) for things in set(self.picked.values()) if things}
        self.known: dict[object, dict[object, float]] = {}

    def values(self) -> Iterator[Sequence[float] | np.ndarray]:
        for selection in SELECTIONS:
            things, attributes = self.picked[selection.noun], selection.attributes
            table = [self._apply(attributes, thing) for thing in things]
            if (arrangements := selection.arrangements) is None:
                yield table[0] if things else _nothing(len(attributes))
                continue
            yield self._apply(COUNTS, len(things))
            yield _summaries(table, len(attributes))
            yield self._apply(arrangements, self.members[things]) if len(things) > 1 else _nothing(len(arrangements))
        for first, second, _ in PAIRS:
            a, b = self.picked[first], self.picked[second]
            yield self._apply(_comparisons(first, second), len(a), len(b))
            related = a and b and a != b
            yield self._apply(RELATIONS, self.members[a], self.members[b]) if related else _nothing(len(RELATIONS))

    def _apply(self, terms: list[Term], *subjects: object) -> list[float]:
        known = self.known.setdefault(subjects, {})
        return [known[f] if (f := term.measure) in known else known.setdefault(f, f(*subjects)) for term in terms]


def _comparisons(*nouns: str) -> list[Term]:
    return [] if any(BY_NOUN[noun].arrangements is None for noun in nouns) else COMPARISONS


def _summaries(table: list[list[float]], width: int) -> np.ndarray:
    """The `SUMMARIES` of each column, without the things to which it does not apply."""
    if len(table) < 2:
        return np.concatenate([*table * 3, _nothing(width)]) if table else _nothing(4 * width)
    values = np.array(table, float)
    least, most, applies = np.fmin.reduce(values), np.fmax.reduce(values), values == values
    return np.concatenate([values.sum(0, where=applies) / applies.sum(0), least, most, most - least])


@functools.cache
def _nothing(count: int) -> np.ndarray:
    return np.full(count, math.nan)
