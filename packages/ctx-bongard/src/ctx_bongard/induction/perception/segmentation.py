"""Cuts a path into the straight lines and arcs that describe it most briefly, by dynamic programming."""

import cmath
from typing import NamedTuple

import cv2
import numpy as np

from ctx_bongard.induction.perception.raster import Points, contour_of
from ctx_bongard.induction.perception.things import unit

MOST_KNOTS = 64
ARC_COST = 1.7  # in lines
LEAST_SWEEP = 0.5  # radians; a hand bends a straight line by less


class Piece(NamedTuple):
    start: int
    stop: int
    curvature: float  # 0 for a straight line, positive turning left
    entry: complex  # the headings at its ends
    exit: complex

    @property
    def length(self) -> int:
        return self.stop - self.start


def pieces_of(path: Points) -> list[Piece]:
    """Minimizes the squared distance from the path plus a price for each piece. Its points are a pixel apart."""
    knots = _knots(path)
    first, last = knots[:, None] + 1, np.maximum(knots, knots[:, None] + 2).clip(max=len(path))  # corners are blunt
    line_error, axis, arc_error, centre = _fits(path, first.clip(max=len(path) - 1), last)
    price = 1.0 + 0.02 * min(len(path), 200)
    slack = 1 + (last - first) / 50  # long strokes waver more
    line_cost, arc_cost = line_error / slack + price, arc_error / slack + ARC_COST * price
    cost = np.minimum(line_cost, arc_cost).T.copy()
    best, previous = np.zeros(len(knots)), [0]
    for stop in range(1, len(knots)):
        totals = best[:stop] + cost[stop, :stop]
        previous.append(start := int(totals.argmin()))
        best[stop] = totals[start]

    pieces, stop = [], len(knots) - 1
    while stop:
        start = previous[stop]
        round_about = complex(centre[start, stop]) if arc_cost[start, stop] < line_cost[start, stop] else None
        pieces.append(_piece(path, int(knots[start]), int(knots[stop]), complex(axis[start, stop]), round_about))
        stop = start
    return pieces[::-1]


def _knots(path: Points) -> np.ndarray:
    """Where a piece may end: at the vertices of a polygon that follows the path closely."""
    contour, tolerance = contour_of(path), 0.3
    half = len(path) // 2  # the ends of a closed path coincide, which would leave Douglas-Peucker without a chord
    while True:
        halves = [cv2.approxPolyDP(part, tolerance, False) for part in (contour[: half + 1], contour[half:])]
        if sum(map(len, halves)) <= MOST_KNOTS:
            break
        tolerance *= 1.5
    found = [
        offset + (part.view(np.complex64)[:, 0] == vertices.view(np.complex64).ravel()).argmax(0)
        for offset, part, vertices in zip((0, half), (contour[: half + 1], contour[half:]), halves, strict=True)
    ]
    return np.unique(np.concatenate([*found, [0, len(path) - 1]]))


def _fits(z: Points, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, ...]:
    """For every z[first:last]: a line's squared error and e^(2i angle), and Kasa's circle's error and centre."""
    r = (z * z.conj()).real
    running = np.zeros((5, len(z) + 1), complex)
    np.cumsum([z, z * z, r, z * r, r * r], axis=1, out=running[:, 1:])
    n = last - first.clip(max=last - 1)
    m, zz, r1, zr, rr = (running[:, last] - running[:, last - n]) / n
    conjugate, r1, rr = m.conj(), r1.real, rr.real
    mm = (m * conjugate).real
    spread, tilt = r1 - mm, zz - m * m  # the central moments E|u|^2, E u^2, E u|u|^2 and E|u|^4
    third = zr - conjugate * zz + 2 * m * (mm - r1)
    fourth = rr + (conjugate * (2 * conjugate * zz - 4 * zr)).real + mm * (4 * r1 - 3 * mm)
    anisotropy = abs(tilt)
    centre = (spread * third - tilt * third.conj()) / (spread**2 - anisotropy**2 + 1e-6)
    arc_error = (fourth - spread**2 - 2 * (third * centre.conj()).real) / (4 * (abs(centre) ** 2 + spread) + 1e-6)
    return n * (spread - anisotropy) / 2, tilt, np.where(n > 5, n * abs(arc_error), np.inf), m + centre


def _piece(path: Points, start: int, stop: int, axis: complex, centre: complex | None) -> Piece:
    a, middle, b = complex(path[start]), complex(path[(start + stop) // 2]), complex(path[stop])
    if centre is not None and stop - start > LEAST_SWEEP * (radius := abs(middle - centre) + 0.1):
        sense = 1 if ((middle - a).conjugate() * (path[(start + 3 * stop) // 4] - middle)).imag > 0 else -1
        return Piece(start, stop, sense / radius, sense * 1j * unit(a - centre), sense * 1j * unit(b - centre))
    heading = unit(cmath.sqrt(axis) if stop - start > 4 else b - a)
    heading = heading if (heading.conjugate() * (b - a)).real >= 0 else -heading
    return Piece(start, stop, 0.0, heading, heading)
