"""Thins ink to lines, and follows those through their crossings as an eye does."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

from ctx_bongard.induction.perception.raster import Mask, Points, depth, points_of, sample
from ctx_bongard.induction.perception.things import mean, unit

BITS = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]], np.float32)  # a pixel's neighbours, clockwise from above
_AROUND = (np.arange(256) >> np.arange(8)[:, None]) & 1  # [8, 256]
ARMS = (np.roll(_AROUND, 1, axis=0) < _AROUND).sum(0).astype(np.uint8)  # how many lines leave a pixel
GOES_ON = -0.72  # two arms are one line if the cosine between them is less than this

Tip = tuple[int, int]  # a branch, and 0 for its start or 1 for its end
Node = tuple[complex, list[complex]]  # a place and its arms: one where a line ends, and three or more where lines meet


def _survivors(turned: int) -> np.ndarray:
    """For each neighbourhood, whether one of Guo and Hall's two passes keeps the pixel."""
    n, ne, e, se, s, sw, w, nw = np.roll(_AROUND, turned, axis=0) > 0
    crossings = sum([~n & (ne | e), ~e & (se | s), ~s & (sw | w), ~w & (nw | n)])
    pairs = np.minimum(sum([nw | n, ne | e, se | s, sw | w]), sum([n | ne, e | se, s | sw, w | nw]))
    return np.asarray(~((crossings == 1) & (pairs >= 2) & (pairs <= 3) & ~((s | sw | ~nw) & w)), np.uint8)


PASSES = (_survivors(0), _survivors(4))


class Line(NamedTuple):
    path: Points
    closed: bool


def thin(ink: Mask) -> Mask:
    skeleton, before = ink.copy(), -1
    while before != (before := cv2.countNonZero(skeleton)):
        for survivors in PASSES:
            skeleton &= cv2.LUT(_neighbourhoods(skeleton), survivors)
    return skeleton


def arms_at(skeleton: Mask) -> Mask:
    return np.asarray(cv2.LUT(_neighbourhoods(skeleton), ARMS) * skeleton)


def trace(ink: Mask) -> tuple[list[Line], list[Node], list[Points]]:
    """The lines, their ends and junctions, and the branches between those."""
    skeleton = thin(ink)
    blocks = cv2.erode(skeleton, np.ones((2, 2), np.uint8), borderValue=0)  # two diagonals may cross between pixels
    knots = cv2.dilate((arms_at(skeleton) > 2).view(np.uint8) | blocks, None)
    graph = _Graph(skeleton & (1 - knots), knots, depth(ink))
    graph.prune_spurs()
    graph.merge_close_junctions()
    return graph.lines(), graph.nodes(), list(graph.branches.values())


def _neighbourhoods(mask: Mask) -> Mask:
    return np.asarray(cv2.filter2D(mask, -1, BITS, borderType=cv2.BORDER_CONSTANT))


class _Graph:
    """Branches, and the tips that meet at each junction."""

    def __init__(self, branches: Mask, knots: Mask, half_width: np.ndarray) -> None:
        self.half_width = cv2.dilate(half_width, None)
        self.branches: dict[int, Points] = {}
        self.loops: list[Points] = []
        self.tips: dict[int, list[Tip]] = defaultdict(list)
        self.junction_of: dict[Tip, int] = {}
        _, labels, _, centres = cv2.connectedComponentsWithStats(knots)
        self.places, reach = points_of(centres), cv2.dilate(labels.astype(np.float32), None).astype(int)
        is_end = arms_at(branches) < 2
        contours, hierarchy = cv2.findContours(branches, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        for index, contour in enumerate(contours):
            if hierarchy[0, index, 3] >= 0:
                continue
            x, y = contour.reshape(-1, 2).T
            if not len(ends := is_end[y, x].nonzero()[0]):
                self.loops.append(points_of(contour))
                continue
            steps = np.arange(ends[0], ends[-1] + 1) if len(ends) > 1 else ends[0] + np.arange(len(x) // 2 + 1) - len(x)
            self.branches[index] = points_of(contour[steps])  # a contour goes along a line and back
            for tip, step in enumerate((steps[0], steps[-1])):
                if (junction := int(reach[y[step], x[step]])) and (len(steps) > 1 or not tip):
                    self.tips[junction].append((index, tip))
                    self.junction_of[index, tip] = junction

    def prune_spurs(self) -> None:
        """Thinning grows a short branch into every bump of a line, and a longer one into a sharp corner."""
        for junction, tips in self.tips.items():
            width = self._width(junction)
            for index, tip in sorted(tips, key=lambda each: len(self.branches[each[0]])):
                if (index, 1 - tip) in self.junction_of:
                    continue
                length, heading = len(self.branches[index]) + 1, self._heading((index, tip)).conjugate()
                others = [(self._heading(other) * heading).real for other in tips if other[0] != index]
                is_apex = len(others) == 2 and max(others) < -0.65 and length < min(8.5, 3 + 3 * width)
                if length < 1.3 * width + 1.2 or is_apex:
                    self._remove(index)

    def merge_close_junctions(self) -> None:
        """Thinning turns a crossing into two forks with a bridge between them."""
        for index, path in sorted(self.branches.items(), key=lambda item: len(item[1])):
            a, b = self.junction_of.get((index, 0)), self.junction_of.get((index, 1))
            if not (a and b) or len(path) > 1 + 2.2 * self._width(a):
                continue
            if a == b or min(len(self.tips[a]), len(self.tips[b])) > 2:
                self._remove(index)
                if a != b:
                    self.junction_of |= dict.fromkeys(self.tips[b], a)
                    self.tips[a] += self.tips.pop(b)
                    self.places[a] = (self.places[a] + self.places[b]) / 2

    def nodes(self) -> list[Node]:
        free = [tip for tip in itertools.product(self.branches, (0, 1)) if tip not in self.junction_of]
        ends = [(complex(self._from(tip)[0]), [self._heading(tip)]) for tip in free if len(self._from(tip)) > 2]
        meetings = [(complex(self.places[junction]), tips) for junction, tips in self.tips.items()]
        return ends + [(at, list(map(self._heading, tips))) for at, tips in meetings if len(tips) not in (0, 2)]

    def lines(self) -> list[Line]:
        """Branches joined wherever one is the straightest way on from another."""
        onward: dict[Tip, Tip] = {}
        for tips in self.tips.values():
            pairs = itertools.combinations([(tip, self._heading(tip)) for tip in tips], 2)
            for cosine, a, b in sorted(((u * v.conjugate()).real, a, b) for (a, u), (b, v) in pairs):
                if (cosine < GOES_ON or len(tips) == 2) and a not in onward and b not in onward:
                    onward[a], onward[b] = b, a
        lines, left = [Line(loop, True) for loop in self.loops], set(self.branches)
        for first in sorted(itertools.product(self.branches, (0, 1)), key=onward.__contains__):  # open lines first
            tip: Tip | None = first
            parts = []
            while tip and tip[0] in left:
                left.remove(tip[0])
                parts.append(self._from(tip))
                tip = onward.get((tip[0], 1 - tip[1]))
            if parts:
                lines.append(Line(np.concatenate(parts), first in onward))
        return lines

    def _from(self, tip: Tip) -> Points:
        return self.branches[tip[0]][:: -1 if tip[1] else 1]

    def _heading(self, tip: Tip) -> complex:
        path = self._from(tip)
        start = self.places[self.junction_of[tip]] if len(path) < 5 and tip in self.junction_of else path[0]
        return unit(mean(path[: min(10, len(path) // 2 + 2)]) - complex(start))

    def _width(self, junction: int) -> float:
        return float(sample(self.half_width, self.places[junction, None])[0])

    def _remove(self, index: int) -> None:
        del self.branches[index]
        for tip in ((index, 0), (index, 1)):
            if junction := self.junction_of.pop(tip, 0):
                self.tips[junction].remove(tip)
