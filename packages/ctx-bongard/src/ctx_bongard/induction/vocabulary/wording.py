"""Puts a condition on a measurement into plain English."""

import math
import statistics
from collections.abc import Sequence

from ctx_bongard.induction.vocabulary.measurements import COUNT, PRESENCE, Measurement
from ctx_bongard.induction.vocabulary.selections import Selection
from ctx_bongard.induction.vocabulary.terms import Term, counted, plural

NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def phrase(measurement: Measurement, low: float, high: float, values: Sequence[float]) -> str:
    """For a value between `low` and `high`, one of which may be infinite. Counts are read from `values`."""
    selection, form, term = measurement.selection, measurement.form, measurement.term
    rising, falling = math.isinf(high), math.isinf(low)
    if term is COUNT:
        return _amount(selection.noun, low, high, values)
    if term is PRESENCE:
        return f"there is {'no' if falling else 'an' if selection.noun[0] in 'aeiou' else 'a'} {selection.noun}"
    if form == "range":
        how = "differ" if rising else "are alike" if falling else "differ a little"
        return f"{_the(selection)} {how} in {term.name}"
    subject, several = _the(selection), selection.arrangements is not None
    if form in ("least", "most"):
        subject, several = f"{'every' if (form == 'least') == rising else 'some'} {selection.noun}", False
    if term.noun:
        if form == "together" and term.high:
            return f"{_amount(selection.noun, low, high, values)} {term.high}"
        verb = "make" if form == "together" else "have" if several else "has"
        return f"{subject} {verb} {_amount(term.noun, low, high, values)}{' on average' * (form == 'mean')}"
    predicate = _pole(term, 1 if rising else -1, values) if rising or falling else f"neither {term.low} nor {term.high}"
    return " ".join([subject, "are" if several else "is", predicate, *([_the(o)] if (o := measurement.other) else [])])


def _the(selection: Selection) -> str:
    return "the " + (selection.noun.removeprefix("only ") if selection.arrangements is None else plural(selection.noun))


def _pole(term: Term, sign: int, values: Sequence[float]) -> str:
    """The word for the high or the low values. If these do not earn it, they only have less of the other."""
    own, other = (term.high, term.low)[::sign]
    typical = sign * statistics.median(values) / term.resolution if term.is_polar and values else math.inf
    return own if typical > 0.5 else f"not {other}" if typical > -1 else f"only somewhat {other}"


def _amount(noun: str, low: float, high: float, values: Sequence[float]) -> str:
    """`one figure`, `two or more figures`, `two to four figures`."""
    counts = [counted(value) for value in values]
    if not counts or any(abs(count - round(count)) > 0.01 for count in counts):
        vaguely = "more" if math.isinf(high) else "fewer" if math.isinf(low) else "a middling number of"
        return f"{vaguely} {plural(noun)}"
    fewest, most = (NUMBERS[n] if n < len(NUMBERS) else str(n) for n in (round(min(counts)), round(max(counts))))
    if fewest == most:
        number = most
    elif math.isinf(high):
        number = f"{fewest} or more"
    else:
        number = f"at most {most}" if math.isinf(low) else f"{fewest} to {most}"
    return f"{number} {noun if number in ('one', 'at most one') else plural(noun)}"
