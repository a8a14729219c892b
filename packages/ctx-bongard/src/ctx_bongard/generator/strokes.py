"""Turtle programs and their geometry. Points and headings are complex numbers, with y up."""

import cmath
import math
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]


class Style(IntEnum):
    """How a stroke is inked. The last three are rows of stamps."""

    PLAIN = 0
    ZIGZAG = 1
    CIRCLE = 2
    SQUARE = 3
    TRIANGLE = 4


class Stroke(NamedTuple):
    """Turn left by `turn` degrees, then draw a line of length `size`, or an arc of radius `size` over `sweep` degrees.

    An arc's centre is on the pen's left; a negative sweep runs backwards round that circle.
    """

    turn: float
    size: float
    sweep: float = 0.0
    style: Style = Style.PLAIN

    @property
    def length(self) -> float:
        return self.size * abs(math.radians(self.sweep)) if self.sweep else self.size


Program = tuple[Stroke, ...]


def rotation(degrees: float) -> complex:
    return cmath.rect(1.0, math.radians(degrees))


def walk(program: Program, start: complex = 0j, heading: complex = 1) -> Iterator[tuple[Stroke, complex, complex]]:
    """Yield each stroke with the pen's position and heading as it begins. A heading's modulus scales the drawing."""
    for stroke in program:
        heading *= rotation(stroke.turn)
        yield stroke, start, heading
        if stroke.sweep:
            swept = rotation(stroke.sweep)
            start += heading * stroke.size * 1j * (1 - swept)
            heading *= swept
        else:
            start += heading * stroke.size


def along(sweep: float, fractions: NDArray[np.float64]) -> tuple[Points, Points]:
    """Positions and headings at `fractions` of a stroke of size 1 that starts at 0, heading along x."""
    headings = np.exp(1j * math.radians(sweep) * fractions)
    return np.asarray(1j * (1 - headings) if sweep else fractions, np.complex128), headings


@lru_cache(maxsize=4096)
def centre_line(sweep: float) -> Points:
    """A stroke of size 1 as a polyline, with a point every ten degrees at most."""
    return along(sweep, np.linspace(0, 1, 1 + max(1, math.ceil(abs(sweep) / 10))))[0]


@lru_cache(maxsize=4096)
def trace(program: Program) -> Points:
    """The pen's whole path as a polyline."""
    pieces = [start + heading * stroke.size * centre_line(stroke.sweep)[1:] for stroke, start, heading in walk(program)]
    return np.concatenate([[0j], *pieces])


def through(corners: list[complex], sweeps: list[float]) -> Program:
    """The program that joins successive corners by lines (sweep 0) and arcs (positive sweeps bend to the left)."""
    strokes, heading = [], None
    for start, end, sweep in zip(corners, corners[1:], sweeps, strict=False):
        chord = end - start
        size = abs(chord) / (2 * math.sin(math.radians(abs(sweep) / 2))) if sweep else abs(chord)
        facing = math.degrees(cmath.phase(chord)) - sweep / 2 + (180 if sweep < 0 else 0)
        turn = 0.0 if heading is None else (facing - heading + 180) % 360 - 180
        strokes.append(Stroke(turn, size, sweep))
        heading = facing + sweep
    return tuple(strokes)
