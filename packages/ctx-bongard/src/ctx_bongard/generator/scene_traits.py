"""What there is to see in a scene, as numbers from 0 to 1."""

import math
from collections.abc import Sequence

import numpy as np

from ctx_bongard.generator.canvas import Outline
from ctx_bongard.generator.scene_objects import KIND_GROUPS, KINDS

TRAITS = {"kinds": len(KINDS) + 2 * len(KIND_GROUPS) + 1, "layout": 33}


def scene_traits(
    marks: Sequence[Outline], kinds: Sequence[str], inside: int = 0, overlap: bool = False
) -> tuple[float, ...]:
    """Kinds, count, fill, size, position, shape and arrangement. NaN marks what is unknown or does not apply.

    `kinds` is empty if they are unknown, and `inside` objects lie within another.
    """
    count = len(marks)
    centres = np.array([mark.points.mean() for mark in marks])
    radii = np.array([np.abs(mark.points - centre).max() for mark, centre in zip(marks, centres, strict=True)])
    filled = np.array([mark.filled for mark in marks])
    tilts = np.array([_tilt(mark.points) for mark in marks])
    middle, line, tilt = centres.mean(), _tilt(centres), tilts.mean()
    uneven = radii.min() < 0.7 * radii.max()
    mixed = 0 < filled.sum() < count
    large_to_small = centres[radii.argmin()] - centres[radii.argmax()] if uneven else complex(math.nan, math.nan)
    hollow_to_filled = centres[filled].mean() - centres[~filled].mean() if mixed else complex(math.nan, math.nan)
    named = [
        *(kind in kinds for kind in KINDS),
        *(test(kind in group for kind in kinds) for group in KIND_GROUPS for test in (any, all)),
        len(set(kinds)) == 1 if count > 1 else math.nan,
    ]
    measured = [
        *(count > fewer for fewer in (1, 2, 3, 4, 5, 10)),
        *(filled.any(), filled.all(), filled[radii.argmax()], inside > 0, inside > 1, overlap),
        *(_step(math.log(radius / size), 0.15) for radius in (radii.max(), radii.min()) for size in (70, 160)),
        *(_step(offset, 40) for offset in (middle.real, middle.imag, abs(middle) - 150)),
        *(_step(part, 0.15) for part in (abs(tilts).mean() - 0.5, tilt.real, tilt.imag)),
        *(_step(part, 0.15) if count > 1 else math.nan for part in (line.real, line.imag)),
        _step(abs(line) - 0.9, 0.02) if count > 2 else math.nan,
        _step(centres.std() - 170, 25) if count > 1 else math.nan,
        *(uneven if count > 1 else math.nan, mixed, count % 2),
        *(_step(part, 40) for offset in (large_to_small, hollow_to_filled) for part in (offset.real, offset.imag)),
    ]
    return tuple(map(float, (named if kinds else [math.nan] * len(named)) + measured))


def _tilt(points: np.ndarray) -> complex:
    """e^(2i angle) of the points' long axis, times how nearly they lie on it."""
    squares = (points - points.mean()) ** 2
    return complex(squares.sum() / (np.abs(squares).sum() + 1e-9))


def _step(value: float, width: float) -> float:
    return (1 + math.tanh(value / width / 2)) / 2
