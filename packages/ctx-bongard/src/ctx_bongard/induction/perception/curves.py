"""Lines and outlines, with their corners and the segments between those."""

import cmath
import functools
import itertools
import math
from functools import cached_property

import numpy as np

from ctx_bongard.induction.perception.raster import Points
from ctx_bongard.induction.perception.segmentation import Piece, pieces_of
from ctx_bongard.induction.perception.things import NOWHERE, Spot, Thing, unit

LEAST_TURN = 0.45  # radians, of a corner
REACH = 3  # pixels each way, over which a path's turn is measured
SAMPLES = 48  # of a signature
STEPS = np.arange(SAMPLES) / SAMPLES


def evenly_spaced(path: Points, closed: bool) -> Points:
    """With points a pixel apart, and without the steps of the pixel grid."""
    path = smoothed(path, 0.7, closed)
    path = np.concatenate([path, path[:1]]) if closed else path
    along = np.concatenate([[0], abs(path[1:] - path[:-1]).cumsum()])
    count = max(3, round(along[-1]))
    return np.asarray(np.interp(np.arange(count + (not closed)) * (along[-1] / count), along, path))


def smoothed(path: Points, sigma: float, closed: bool) -> Points:
    kernel = _gaussian(sigma)
    return np.convolve(_continued(path, len(kernel) // 2, closed), kernel, "valid")


def turns(path: Points, reach: int, closed: bool) -> np.ndarray:
    """At each point, the angle between the chords that arrive and leave."""
    longer = _continued(path, reach, closed)
    chords = longer[reach:] - longer[:-reach]
    ratio = chords[reach:] * chords[:-reach].conj()
    return np.asarray(np.arctan2(ratio.imag, ratio.real))


def spectrum(loop: Points) -> Points:
    """The Fourier transform of a closed path, with no mean and unit energy."""
    coefficients = np.fft.fft(np.interp(STEPS * len(loop), np.arange(len(loop) + 1), np.concatenate([loop, loop[:1]])))
    coefficients[0] = 0
    return np.asarray(coefficients / (math.sqrt(np.vdot(coefficients, coefficients).real) + 1e-9))


@functools.cache
def _gaussian(sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-round(2.5 * sigma), round(2.5 * sigma) + 1) / sigma) ** 2)
    return np.asarray(weights / weights.sum(), complex)


def _continued(path: Points, count: int, closed: bool) -> Points:
    """With `count` more points at each end: round again, or mirrored in the end."""
    if closed:
        return path.take(np.arange(-count, len(path) + count), mode="wrap")
    steps = np.arange(1, count + 1)
    before, after = path.take(steps[::-1], mode="clip"), path.take(len(path) - 1 - steps, mode="clip")
    return np.concatenate([2 * path[0] - before, path, 2 * path[-1] - after])


class Segment(Thing):
    """A stretch of line without a corner."""

    def __init__(self, points: Points, host: Thing | None = None) -> None:
        super().__init__(points, host)
        self.length, self.chord = len(points), complex(points[-1] - points[0])

    @cached_property
    def bow(self) -> float:
        """How far it strays from its chord, in pixels."""
        offsets = self.points - self.points[0]
        return float(abs((offsets * unit(self.chord).conjugate()).imag if abs(self.chord) > 2 else offsets).max())

    @property
    def straight(self) -> bool:
        return self.bow < 1.4 + 0.035 * self.length

    @property
    def bulge(self) -> complex:
        """From the middle of its chord to its centre, in lengths."""
        return (self.centre - complex(self.points[0]) - self.chord / 2) / self.length


class Curve(Segment):
    """A whole line, or a closed one, which then runs anticlockwise. One known to be `smooth` gets no corners."""

    def __init__(self, points: Points, closed: bool, host: Thing | None = None, smooth: bool = False) -> None:
        if closed and np.vdot(points[:-1], points[1:] - points[:-1]).imag + (points[-1].conj() * points[0]).imag < 0:
            points = points[::-1]
        self.turns = turns(points, REACH if len(points) > 30 else 2, closed)
        if closed:  # Start at the likeliest corner.
            order = np.arange(len(points)) + (abs(self.turns).argmax() - len(points))
            points, self.turns = points[order], self.turns[order]
        super().__init__(points, host)
        self.closed, self.smooth = closed, smooth

    @cached_property
    def pieces(self) -> list[Piece]:
        if self.smooth:
            return [Piece(0, self.length, math.tau / self.length, 1, 1)]
        if not self.closed and (self.length < 7 or self.bow < 1):
            return [Piece(0, self.length - 1, 0.0, unit(self.chord), unit(self.chord))]
        return pieces_of(np.concatenate([self.points, self.points[:1]]) if self.closed else self.points)

    @cached_property
    def corners(self) -> list[Spot]:
        return list(self._corners.values())

    @property
    def corner_count(self) -> float:
        return len(self.corners)

    @cached_property
    def segments(self) -> list[Segment]:
        cuts = sorted(self._corners)
        if not cuts:
            return [self]
        path = np.concatenate([self.points, self.points]) if self.closed else self.points
        cuts = [*cuts, cuts[0] + self.length] if self.closed else [0, *cuts, self.length - 1]
        return [Segment(path[a : b + 1], self.host) for a, b in itertools.pairwise(cuts) if b - a > 1]

    @cached_property
    def straightness(self) -> float:
        """The share of its length that is in straight segments."""
        return min(1.0, sum(each.length for each in self.segments if each.straight) / self.length)

    @cached_property
    def bends(self) -> np.ndarray:
        """How far it turns at each pixel, once its tremor is smoothed away."""
        return turns(smoothed(self.points, 2.0, self.closed), 1, self.closed)

    @cached_property
    def inflections(self) -> int:
        clear = self.bends[abs(self.bends) > 0.045] > 0
        return int(np.count_nonzero(clear[1:] != clear[:-1]) + (self.closed and (clear[:1] != clear[-1:]).any()))

    @cached_property
    def roughness(self) -> float:
        """The share of its length that smoothing takes away."""
        smooth = smoothed(self.points, 3.0, self.closed)
        return 1 - float(abs(smooth[1:] - smooth[:-1]).sum()) / (self.length - 1)

    @cached_property
    def winding(self) -> tuple[float, float]:
        """How far each half turns to the left."""
        return float(self.bends[: self.length // 2].sum()), float(self.bends[self.length // 2 :].sum())

    @cached_property
    def coil(self) -> float:
        """Near 1 if it curls anticlockwise towards its tighter end, and near -1 if clockwise."""
        first, second = self.winding
        return math.tanh((first + second) / 2) * math.tanh(abs(second) - abs(first))

    @cached_property
    def end_headings(self) -> complex:
        """The ratio of the directions in which its two ends point."""
        step = min(6, self.length - 1)
        z = self.points
        return NOWHERE if self.closed else unit(complex((z[0] - z[step]) * (z[-1] - z[-1 - step]).conjugate()))

    @cached_property
    def signature(self) -> Points:
        return spectrum(self.points if self.closed else np.concatenate([self.points, self.points[::-1]]))

    @cached_property
    def _corners(self) -> dict[int, Spot]:
        """Where the heading jumps from one piece to the next, and the path itself turns sharply."""
        sides, corners = self._sides(), {}
        for before, after in itertools.pairwise(sides + sides[:1] if self.closed else sides):
            index = (before.stop + (after.start - before.stop) % self.length // 2) % self.length
            near = self.turns.take(range(index - 1, index + 2), mode="wrap")
            jump, turn = cmath.phase(after.entry * before.exit.conjugate()), float(near[abs(near).argmax()])
            jump = math.copysign(jump, turn) if abs(jump) > 2.6 else jump  # at a cusp, only the path knows which way
            gradual = REACH * (before.curvature + after.curvature) / 2 * math.copysign(1, jump)
            least = LEAST_TURN * (1.3 if before.curvature or after.curvature else 1)
            is_abrupt = abs(turn) - max(gradual, 0) > 0.7 * least and self._is_abrupt(index, turn, before, after)
            if abs(jump) > least and jump * turn > 0 and is_abrupt:
                corners[index] = Spot(complex(self.points[index]), [-before.exit, after.entry], self.host, jump)
        return corners

    def _is_abrupt(self, index: int, turn: float, before: Piece, after: Piece) -> bool:
        """From twice as far, a corner turns as much, and a bend twice as much."""
        if abs(turn) > 1.2 or not (before.curvature or after.curvature):
            return True
        around = [index - 2 * REACH, index, index + 2 * REACH]
        a, b, c = self.points.take(around, mode="wrap" if self.closed else "clip")
        return abs(cmath.phase((c - b) * (b - a).conjugate())) < 1.55 * abs(turn)

    def _sides(self) -> list[Piece]:
        """The pieces, without those that only round a corner off."""
        pieces = self.pieces
        if len(pieces) < 2:
            return [] if self.smooth else pieces
        sides = []
        for before, piece, after in zip(pieces[-1:] + pieces, pieces, pieces[1:] + pieces[:1], strict=False):
            is_short = piece.length < 6 and 2.5 * piece.length <= min(before.length, after.length)
            is_hook = not self.closed and piece.length < 5 and piece in (pieces[0], pieces[-1])
            if not (is_short or is_hook or (abs(piece.curvature) > 0.4 and piece.length < 8) or piece.length < 3):
                sides.append(piece)
        return sides
