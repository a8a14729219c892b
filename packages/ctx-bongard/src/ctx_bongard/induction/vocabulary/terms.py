"""A term is one way to measure something, with the words for its low and high values."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

NAN = math.nan

# The least difference that counts, for each kind of quantity.
PLACE = 0.1  # in half pages
RATIO = 0.15  # of a logarithm
COSINE = 0.2
ANGLE = 0.2  # radians
SHARE = 0.05
FLAG = 0.3
TALLY = 0.3


class Term(NamedTuple):
    """`measure` gives a number, or NaN where the term does not apply."""

    name: str
    low: str  # these two follow "is" or "are"
    high: str
    resolution: float
    weight: float  # its prior odds against the others of its list
    measure: Callable[..., Any]
    noun: str = ""  # what it counts, if it does
    is_polar: bool = False  # whether its words are true only below and above 0, as "left of" and "right of" are


def polar(name: str, low: str, high: str, resolution: float, weight: float, measure: Callable[..., Any]) -> Term:
    return Term(name, low, high, resolution, weight, measure, is_polar=True)


def tally(noun: str, weight: float, count: Callable[..., float], which: str = "") -> Term:
    """A term that counts. As for an eye, large counts lie closer together. `which` describes the members counted."""
    return Term(f"number of {plural(noun)}", "", which, TALLY, weight, lambda *it: compressed(count(*it)), noun)


def compressed(count: float) -> float:
    return 6 * math.asinh(count / 6)


def counted(value: float) -> float:
    return 6 * math.sinh(value / 6)


def plural(noun: str) -> str:
    """`dent in the outline` gives `dents in the outline`."""
    for joint in (" in ", " of ", " inside ", " outside ", " with ", " that ", " beside ", " on "):
        head, found, tail = noun.partition(joint)
        if found:
            return plural(head) + found + tail
    return noun + ("es" if noun.endswith(("s", "ch")) else "s")


def log(value: float) -> float:
    return math.log(max(value, 1e-3))


def nearness(distance: float, floor: float) -> float:
    """High when `distance` is near 0, where it hardly changes below `floor`."""
    return -log(abs(distance) + floor)
