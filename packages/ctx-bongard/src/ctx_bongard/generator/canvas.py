"""Ink marks on a canvas, as Bongard-LOGO does. Lengths are in canvas units, with the origin at the centre."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ctx_bongard.generator.strokes import Points, Program, Style, along, centre_line, walk

Pixels = NDArray[np.uint8]

WIDTH = 781.0
OFFICIAL_SIZE = 512
RASTER = 576  # Marks are inked at this size and shrunk. OpenCV's lines have odd widths, and here the pen's is 7.
PEN = 9.5  # Pens are as wide as they measure in the official pictures, a pixel more than they were set to.
STAMP_PEN = 4.2
STAMP_PITCH = 20.0
ZIGZAG_PERIOD = 17.0
ZIGZAG_PEAK = 0.433
STAMPS = {  # corners, distance from the centre to an edge, angle of the first corner
    Style.CIRCLE: (12, 7.5 * math.cos(math.pi / 12), 0.0),
    Style.SQUARE: (4, 13 / 2, math.pi / 4),
    Style.TRIANGLE: (3, 16 / (2 * math.sqrt(3)), 0.0),
}
SUBPIXEL_BITS = 4
PIXEL = WIDTH / RASTER
BLACK, WHITE = (0,), (255,)


class Figure(NamedTuple):
    """A program drawn from `start`. The modulus of `heading` is its scale; `ornament` scales zigzags and stamps."""

    program: Program
    start: complex
    heading: complex
    ornament: float = 1.0

    def ink(self, canvas: Pixels) -> None:
        for stroke, start, heading in walk(self.program, self.start, self.heading):
            reach = heading * stroke.size
            length = abs(heading) * stroke.length / self.ornament
            if stroke.style == Style.PLAIN:
                _polyline(canvas, start + reach * centre_line(stroke.sweep), PEN)
            elif stroke.style == Style.ZIGZAG:
                periods = _intervals(length, stroke.sweep, ZIGZAG_PERIOD)
                _polyline(canvas, start + reach * _zigzag(stroke.sweep, periods), PEN)
            else:
                centres, corners = _stamps(stroke.style, stroke.sweep, _intervals(length, stroke.sweep, STAMP_PITCH))
                centres, corners = start + reach * centres, heading / abs(heading) * corners
                edge = STAMPS[stroke.style][1] * self.ornament - PIXEL / 2  # A filled polygon includes its border.
                for distance, colour in ((edge + STAMP_PEN / 2, BLACK), (edge - STAMP_PEN / 2, WHITE)):
                    for stamp in _fixed_point(centres + distance * corners):
                        cv2.fillConvexPoly(canvas, stamp, colour, cv2.LINE_8, SUBPIXEL_BITS)


class Outline(NamedTuple):
    """A polyline in a plain pen, perhaps filled."""

    points: Points
    pen: float = PEN
    filled: bool = False

    def ink(self, canvas: Pixels) -> None:
        if self.filled:
            cv2.fillPoly(canvas, [_fixed_point(self.points)], BLACK, cv2.LINE_8, SUBPIXEL_BITS)
        _polyline(canvas, self.points, self.pen)


Mark = Figure | Outline


def render(marks: Sequence[Mark], size: int = OFFICIAL_SIZE) -> Pixels:
    """Black marks on white, as uint8 [size, size]."""
    canvas: Pixels = np.full((RASTER, RASTER), 255, np.uint8)
    for mark in marks:
        mark.ink(canvas)
    while len(canvas) >= 2 * size:  # OpenCV halves several times faster than it averages by any other factor.
        canvas = np.asarray(cv2.resize(canvas, (len(canvas) // 2,) * 2, interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.resize(canvas, (size, size), interpolation=cv2.INTER_LINEAR))


def _intervals(length: float, sweep: float, pitch: float) -> int:
    """How many steps of about `pitch` a stroke takes. Arcs are decorated in pieces of at most 90 degrees."""
    pieces = max(1, math.ceil(abs(sweep) / 90))
    return pieces * max(1, round(length / pieces / pitch))


@lru_cache(maxsize=8192)
def _zigzag(sweep: float, periods: int) -> Points:
    peaks = (np.arange(2 * periods) + 0.5) / (2 * periods)
    centres, headings = along(sweep, np.concatenate([[0], peaks, [1]]))
    sides = np.concatenate([[0], np.tile([1, -1], periods), [0]])
    period = (abs(math.radians(sweep)) or 1) / periods
    return centres + 1j * headings * sides * ZIGZAG_PEAK * period


@lru_cache(maxsize=8192)
def _stamps(style: Style, sweep: float, intervals: int) -> tuple[Points, Points]:
    """Centres [N, 1] on a stroke of size 1, and corners [N, K] of stamps whose edges are 1 from their centres."""
    count, _, first = STAMPS[style]
    centres, headings = along(sweep, np.linspace(0, 1, intervals + 1)[:, None])
    return centres, headings * np.exp(1j * (first + 2 * math.pi * np.arange(count) / count)) / math.cos(math.pi / count)


def _fixed_point(points: Points) -> NDArray[np.int32]:
    """Points [...] as OpenCV's fixed-point pixel coordinates [..., 2], with y down."""
    unit = 2**SUBPIXEL_BITS
    pixels = points.conj() * (unit / PIXEL) + (1 + 1j) * unit * (RASTER - 1) / 2
    return pixels[..., None].view(np.float64).astype(np.int32)


def _polyline(canvas: Pixels, points: Points, pen: float) -> None:
    thickness = max(1, 2 * int(pen / PIXEL / 2))  # OpenCV draws an even thickness a pixel wider.
    cv2.polylines(canvas, [_fixed_point(points)], False, BLACK, thickness, cv2.LINE_8, SUBPIXEL_BITS)
