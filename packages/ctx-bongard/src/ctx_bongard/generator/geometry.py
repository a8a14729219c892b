"""Attributes of a shape that can be measured from its program."""

import cmath
import math
from itertools import pairwise

import cv2
import numpy as np

from ctx_bongard.generator.strokes import Points, Program, along, rotation, trace, walk

NUMBER_WORDS = {3: "three", 4: "four", 5: "five", 6: "six", 7: "seven", 8: "eight"}


def measure(program: Program) -> dict[str, bool]:
    """Attributes under Bongard-LOGO's names. One that a viewer could see either way is left out."""
    path = trace(program)
    closed = bool(abs(path[-1]) < 1e-3)
    angles = corner_angles(program, closed)
    lines = sum(not stroke.sweep for stroke in program)
    plane = np.stack([path.real, path.imag], axis=1).astype(np.float32)
    thinness = min(sides := cv2.minAreaRect(plane)[1]) / max(sides)
    mirror_error, half_turn_error = _symmetry_errors(program)
    solidity = cv2.contourArea(plane) / max(cv2.contourArea(cv2.convexHull(plane)), 1e-9)
    verdicts = {  # clearly so, clearly not
        "convex": (closed and solidity > 0.999, closed and solidity < 0.9),
        "thin_shape": (thinness < 0.25, thinness > 0.4),
        "symmetric": (mirror_error < 0.012, mirror_error > 0.04),
        "self_transposed": (half_turn_error < 0.012, half_turn_error > 0.04),
        "has_acute_angle": (any(a < 75 for a in angles), all(a > 89 for a in angles)),
        "has_obtuse_angle": (any(105 < a < 160 for a in angles), all(a < 91 or a > 179 for a in angles)),
        "has_angle": (any(a < 160 for a in angles), all(a > 179 for a in angles)),
    }
    return {
        "closed_shape": closed,
        "has_curve": lines < len(program),
        "has_straight_line": lines > 0,
        **{f"has_{word}_straight_lines": lines == count for count, word in NUMBER_WORDS.items()},
        **{name: bool(so) for name, (so, not_so) in verdicts.items() if so or not_so},
    }


def corner_angles(program: Program, closed: bool) -> list[float]:
    """The angle between each two successive strokes, in degrees; 180 is a smooth join."""
    directions = [(heading * (-1 if stroke.sweep < 0 else 1), stroke.sweep) for stroke, _, heading in walk(program)]
    return [
        180 - abs(math.degrees(cmath.phase(leaving / (entering * rotation(sweep)))))
        for (entering, sweep), (leaving, _) in pairwise(directions + directions[:closed])
    ]


def crossings(path: Points) -> int:
    """How often a polyline properly crosses itself."""
    starts, steps = path[:-1], np.diff(path)
    to_start = (steps.conj()[:, None] * (starts - starts[:, None])).imag
    to_end = (steps.conj()[:, None] * (path[1:] - starts[:, None])).imag
    straddles = to_start * to_end < -1e-12
    return int((straddles & straddles.T).sum()) // 2


def _symmetry_errors(program: Program) -> tuple[float, float]:
    """How far the best mirror image, and the half turn, fall from the shape, relative to its radius."""
    fractions = np.linspace(0, 1, 5)
    points = np.stack([at + heading * s.size * along(s.sweep, fractions)[0] for s, at, heading in walk(program)])
    points -= points.mean()
    landmarks, points = points[:, ::2].ravel(), points.ravel() / np.abs(points).max()
    axes = landmarks[np.abs(landmarks) > 1e-6]
    # A mirror line meets a stroke's end or middle, or is square to one that does.
    axes = np.concatenate([axes, 1j * axes])
    images = np.concatenate([(axes / axes.conj())[:, None] * points.conj(), -points[None]])
    errors = np.abs(images[:, :, None] - points).min(axis=2).mean(axis=1)
    return float(errors[:-1].min()), float(errors[-1])
