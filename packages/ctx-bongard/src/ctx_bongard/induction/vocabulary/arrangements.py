"""What can be said of several things together: how they lie, and how alike they are."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from ctx_bongard.induction.perception.things import mean, unit
from ctx_bongard.induction.vocabulary.likeness import SAME_SHAPE
from ctx_bongard.induction.vocabulary.members import FEW, Members
from ctx_bongard.induction.vocabulary.terms import ANGLE, COSINE, NAN, RATIO, Term, log, nearness, polar, tally

MIRRORS = np.exp(2j * math.pi * np.arange(48) / 48)[:, None, None]


def _variation(values: np.ndarray) -> float:
    return float(values.max() - values.min()) / (mean(values).real + 1)


def _misfit(m: Members, moved: np.ndarray) -> float:
    """How nearly the centres fall on each other, after the best of some moves [M, N, 1]."""
    return nearness(abs(moved - m.offsets).min(2).sum(1).min() / m.count / m.spread, 0.05)


def _mirror_symmetry(m: Members) -> float:
    return _misfit(m, MIRRORS * m.offsets.conj()[:, None]) if 2 < m.count <= FEW else NAN


def _central_symmetry(m: Members) -> float:
    return _misfit(m, -m.offsets[None, :, None]) if m.count > 2 else NAN


def _longest_row(m: Members) -> float:
    if not 2 < m.count < 20:
        return NAN
    off = ((m.centres - m.centres[m.pairs[0], None]) * (m.steps.conj() / (m.distances + 0.1))[:, None]).imag
    return int((abs(off) < 2.2).sum(1).max())


def _convergence(m: Members) -> float:
    """How nearly their axes pass through one point."""
    if not 2 < m.count < 20 or math.isnan(m.angles[0]):
        return NAN
    normals = 1j * np.sqrt([unit(thing.axis) for thing in m.things])
    heights = (m.offsets * normals.conj()).real
    pull, tilt, n = complex(normals @ heights), complex(normals @ normals), m.count + 1e-3
    meeting = 2 * (n * pull - tilt * pull.conjugate()) / (n * n - abs(tilt) ** 2)
    return nearness(abs((meeting * normals.conj()).real - heights).max(), 1.5)


def _trend(m: Members) -> complex:
    """The correlation of size with position."""
    sizes = m.sizes - m.size
    return complex(sizes @ m.offsets) / m.count / m.spread / math.sqrt(sizes @ sizes / m.count + 0.01)


def _agreement(m: Members, order: int) -> float:
    axes = [unit(thing.axis) ** order for thing in m.things if abs(thing.axis) > 0.5]
    return abs(sum(axes)) / len(axes) if len(axes) > 1 else NAN


def _inwardness(m: Members) -> float:
    return -sum((thing.direction.conjugate() * unit(thing.centre - m.centre)).real for thing in m.things) / m.count


def _circuit(m: Members, key: Callable[[Any], float]) -> float:
    """Which way round one goes through three things in the order of a key."""
    if m.count != 3:
        return NAN
    a, b, c = (thing.centre for thing in sorted(m.things, key=key))
    return math.tanh(4 * ((b - a).conjugate() * (c - a)).imag / m.spread**2)


def _association(m: Members, first: np.ndarray, second: np.ndarray) -> float:
    """The correlation between two qualities, fading where either hardly varies."""
    first, second = first - mean(first).real, second - mean(second).real
    return float(first @ second) / math.sqrt((first @ first + 0.02 * m.count) * (second @ second + 0.02 * m.count))


def _angularity(m: Members) -> np.ndarray:
    return np.array([min(thing.corner_count, 6) for thing in m.things], float)


def _right_angle(m: Members) -> float:
    a, b, c, _ = m.triangles
    return nearness(abs((a * a + b * b - c * c) / (2 * a * b)).min(), 0.08)


def _isosceles(m: Members) -> float:
    a, b, c, _ = m.triangles
    return nearness((np.minimum(b - a, c - b) / b).min(), 0.04)


# fmt: off
LAYOUT = [
    Term("spread", "close together", "far apart", RATIO, 3, lambda m: log(m.spread + 2)),
    Term("sideways spread", "one above another", "spread sideways", 0.25, 1,
         lambda m: log(3 + abs(m.steps.real).max())),
    Term("upward spread", "on one level", "spread upwards", 0.25, 1, lambda m: log(3 + abs(m.steps.imag).max())),
    polar("direction", "arranged vertically", "arranged horizontally", COSINE, 3, lambda m: m.tilt.real),
    polar("diagonal", "arranged like \\", "arranged like /", COSINE, 1.5, lambda m: m.tilt.imag),
    Term("collinearity", "not in a line", "in a line", 0.25, 3,
         lambda m: nearness(1 - abs(m.tilt), 0.005) / 2 if m.count > 2 else NAN),
    Term("closest pair", "close together in one pair", "all apart", RATIO, 1.5, lambda m: log(m.distances.min() + 3)),
    Term("spacing", "each close to another", "not each close to another", RATIO, 1, lambda m: log(m.nearest.max() + 3)),
    Term("evenness", "evenly spaced", "unevenly spaced", 0.15, 1,
         lambda m: _variation(m.nearest) if m.count > 2 else NAN),
    Term("shared level", "level in one pair", "all on different levels", 0.3, 0.5,
         lambda m: log(1.5 + abs(m.steps.imag).min())),
    Term("shared column", "plumb in one pair", "never above each other", 0.3, 0.5,
         lambda m: log(1.5 + abs(m.steps.real).min())),
]
PATTERN = [
    Term("equidistance", "equally far apart", "unequally far apart", 0.15, 0.7,
         lambda m: _variation(m.distances) if m.count > 2 else NAN),
    Term("collinear triple", "never three in a line", "somewhere three in a line", 0.3, 1.5,
         lambda m: nearness(m.triangles[3].min(), 1)),
    Term("isosceles triple", "without an isosceles triangle", "making an isosceles triangle", 0.3, 0.5, _isosceles),
    Term("right triple", "without a right angle", "making a right angle", 0.3, 0.5, _right_angle),
    Term("convex position", "with one amid the others", "in a convex ring", 0.1, 1,
         lambda m: len(m.hull) / m.count if m.count > 3 else NAN),
    Term("span", "spanning a small area", "spanning a large area", 0.3, 0.5,
         lambda m: log(cv2.contourArea(m.hull) + 30) if m.count > 2 else NAN),
    Term("symmetry", "placed asymmetrically", "placed symmetrically", 0.25, 1, _mirror_symmetry),
    Term("central symmetry", "not opposite each other", "opposite each other", 0.25, 0.7, _central_symmetry),
    Term("ring", "on a circle", "not on a circle", 0.15, 0.7,
         lambda m: _variation(abs(m.offsets)) if m.count > 3 else NAN),
    tally("thing in one line", 0.7, _longest_row, "in one line"),
]
ALIGNMENT = [
    Term("parallelism", "not parallel", "parallel", 0.12, 3, lambda m: _agreement(m, 1)),
    Term("squareness", "at odd angles", "parallel or perpendicular", 0.15, 1, lambda m: _agreement(m, 2)),
    Term("smallest angle", "parallel in one pair", "parallel in no pair", 0.3, 1, lambda m: log(m.angles.min() + 0.08)),
    Term("largest angle", "perpendicular in no pair", "perpendicular in one pair", ANGLE, 1, lambda m: m.angles.max()),
    Term("convergence", "not aimed at one point", "aimed at one point", 0.3, 0.7, _convergence),
    polar("inwardness", "pointing apart", "pointing at each other", COSINE, 0.5, _inwardness),
    Term("agreement", "pointing different ways", "pointing the same way", 0.15, 1,
         lambda m: abs(sum(thing.direction for thing in m.things)) / m.count),
]
GRADATION = [
    polar("rightward trend", "larger to the left", "larger to the right", COSINE, 0.7, lambda m: _trend(m).real),
    polar("upward trend", "larger lower down", "larger higher up", COSINE, 0.7, lambda m: _trend(m).imag),
    polar("outward trend", "larger inside", "larger outside", COSINE, 0.5,
          lambda m: _association(m, m.sizes, abs(m.offsets) / m.spread)),
    Term("circuit by size", "growing clockwise", "growing anticlockwise", 0.3, 0.5,
         lambda m: _circuit(m, lambda thing: thing.radius)),
    Term("closest sizes", "of one size in some pair", "all of different sizes", 0.3, 0.7,
         lambda m: log(0.06 + abs(m.sizes[1:] - m.sizes[:-1]).min())),
]
SAMENESS = [
    polar("angularity by size", "rounder when larger", "more angular when larger", COSINE, 1,
          lambda m: _association(m, m.sizes, _angularity(m))),
    Term("circuit by corners", "gaining corners clockwise", "gaining corners anticlockwise", 0.3, 0.7,
         lambda m: _circuit(m, lambda thing: thing.corner_count)),
    Term("sorting", "nearest to their own kind", "nearest to another kind", 0.25, 0.7,
         lambda m: _association(m, np.log(m.distances + 1), -m.shapes[1][m.pairs]) if m.count > 2 else NAN),
    Term("sameness", "identical", "not identical", 0.25, 3, lambda m: log(0.5 + m.differences.max())),
    Term("closest likeness", "identical in some pair", "all different", 0.25, 1.5,
         lambda m: log(0.5 + m.differences[m.pairs].min())),
    Term("similarity", "of one shape", "of different shapes", 0.2, 3, lambda m: m.shapes[1].max()),
    Term("closest shapes", "of one shape in some pair", "all of different shapes", 0.2, 1,
         lambda m: m.shapes[1][m.pairs].min()),
    Term("parallel likeness", "alike without turning", "not alike without turning", 0.2, 1,
         lambda m: m.shapes[0].max()),
    polar("reflection", "turned copies", "mirror images", 0.2, 0.5,
          lambda m: mean((m.shapes[1] - m.shapes[2])[m.pairs]).real),
    tally("kind of polygon", 1, lambda m: len({thing.corner_count for thing in m.things})),
    tally("shape", 1, lambda m: (1 / (m.shapes[1] < SAME_SHAPE).sum(1).clip(1)).sum()),
    tally("sort", 0.7, lambda m: (1 / m.twins).sum()),
    tally("identical one", 1, lambda m: m.twins.max(), "alike"),
    tally("unique one", 0.7, lambda m: (m.twins == 1).sum(), "without a twin"),
]
# fmt: on
