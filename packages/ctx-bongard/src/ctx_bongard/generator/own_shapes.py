"""A library of shapes of our own making, so that the generator needs no outside file.

Shapes are random contours from a fixed seed. Their attributes are measured, or known from how they were built.
"""

import math
from collections.abc import Callable
from functools import cache
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from ctx_bongard.generator.geometry import corner_angles, crossings, measure
from ctx_bongard.generator.shapes import Shape, with_joint_symmetry
from ctx_bongard.generator.strokes import rotation, through, trace

COUNT = 600
BUILT_ATTRIBUTES = (
    *("has_two_parts", "balanced_two", "unbalanced_two", "necked"),
    *("exist_regular", "exist_triangle", "exist_quadrangle", "exist_sector"),
)


class Contour(NamedTuple):
    """Corners joined by edges of the given sweeps. A closed contour repeats its first corner."""

    corners: list[complex]
    sweeps: list[float]
    attributes: frozenset[str] = frozenset()


@cache
def own_shapes() -> tuple[Shape, ...]:
    rng = Random("own shapes")
    makers: list[Callable[[Random], Contour]] = [*[_part] * 3, *[_two_parts] * 5, _mirrored, _half_turned, _necked]
    makers += [_open, _open, _thin, _crossed]
    shapes: dict[object, Shape] = {}
    while len(shapes) < COUNT:
        maker = makers[len(shapes) % len(makers)]
        contour = maker(rng)
        size = rng.uniform(0.9, 1.25) / _extent(contour)
        program = through([corner * size for corner in contour.corners], contour.sweeps)
        key = tuple(sorted((round(stroke.length / program[0].length, 1), stroke.sweep) for stroke in program))
        crossed = crossings(trace(program)) > 0
        legible = min(stroke.length for stroke in program) > 0.14 and all(
            12 < angle < 162 or (angle > 179 and any(contour.sweeps))
            for angle in corner_angles(program, contour.corners[0] == contour.corners[-1])
        )
        if key in shapes or not legible or crossed != (maker is _crossed):
            continue
        attributes = measure(program) | {name: name in contour.attributes for name in BUILT_ATTRIBUTES}
        if maker is _crossed:  # Crossing edges enclose parts that nobody has named.
            attributes = {name: value for name, value in attributes.items() if name not in BUILT_ATTRIBUTES}
        if maker is not _two_parts:
            attributes["has_line_crossing"] = crossed
        group = f"{'curved' if any(contour.sweeps) else 'straight'}{min(len(program), 8) // 2}"
        name = f"{maker.__name__.strip('_')}{len(shapes)}"
        shapes[key] = Shape(name, group, program, with_joint_symmetry(attributes), stamped=rng.random() < 0.5)
    return tuple(shapes.values())


def _extent(contour: Contour) -> float:
    path = trace(through(contour.corners, contour.sweeps))
    return float(np.abs(path[:, None] - path).max())


def _area(contour: Contour) -> float:
    path = trace(through(contour.corners, contour.sweeps))
    return cv2.contourArea(np.stack([path.real, path.imag], axis=1).astype(np.float32))


def _closed(corners: list[complex], sweeps: list[float] | None = None, *attributes: str) -> Contour:
    sweeps = sweeps or [0.0] * len(corners)
    if not any(sweeps):
        attributes += {3: ("exist_triangle",), 4: ("exist_quadrangle",)}.get(len(corners), ())
    return Contour([*corners, corners[0]], sweeps, frozenset(attributes))


def _bends(count: int, rng: Random) -> list[float]:
    """Sweeps for `count` edges: all straight, or some or all of them curved."""
    share = rng.choice((0, 0, 0, 0.3, 0.5, 1))
    return [rng.choice((-90, -60, 60, 90, 120, 180)) if rng.random() < share else 0.0 for _ in range(count)]


def _fan(count: int, span: float, rng: Random) -> list[complex]:
    """Corners at rising angles within `span` degrees, on a circle or at uneven distances."""
    nearest = rng.choice((1, 0.3))
    return [rng.uniform(nearest, 1) * rotation(span * (i + rng.uniform(0.15, 0.85)) / count) for i in range(count)]


def _part(rng: Random, most_corners: int = 8) -> Contour:
    kind = rng.choice(("regular", "sector", "lens", "polygon", "polygon", "polygon"))
    count = rng.randint(3, most_corners)
    if kind == "regular":
        return _closed([rotation(360 * i / count) for i in range(count)], None, "exist_regular")
    if kind == "sector":
        sweep = rng.randrange(45, 316 if most_corners > 4 else 136, 15)
        return _closed([0, 1, rotation(sweep)], [0, sweep, 0], "exist_sector")
    if kind == "lens":
        return _closed([0, 1], [rng.randrange(90, 271, 30), rng.choice((-60, 0, 0, 60, 120))])
    return _closed(_fan(count, 360, rng), _bends(count, rng))


def _two_parts(rng: Random) -> Contour:
    """Two parts that meet at a corner, of like or very unlike area."""
    first = _part(rng, 4)
    second = first if rng.random() < 0.2 else _part(rng, 4)
    balanced = rng.random() < 0.5
    scale = math.sqrt(_area(first) / max(_area(second), 1e-6)) * (1 if balanced else rng.uniform(0.3, 0.45))

    def pointing(part: Contour, direction: complex) -> list[complex]:
        corners = [corner - part.corners[0] for corner in part.corners]
        middle = sum(corners)
        return [corner * direction * abs(middle) / middle for corner in corners]

    corners = pointing(first, 1) + pointing(second, scale * rotation(rng.choice((130, 155, 180, 180, 205, 230))))[1:]
    balance = "balanced_two" if balanced else "unbalanced_two"
    return Contour(
        corners, first.sweeps + second.sweeps, first.attributes | second.attributes | {"has_two_parts", balance}
    )


def _mirrored(rng: Random) -> Contour:
    upper = _fan(rng.randint(1, 3), 180, rng)
    tip = [complex(rng.uniform(0.3, 1.3))] * (len(upper) == 1 or rng.random() < 0.5)
    flank = _bends(len(tip) + len(upper) - 1, rng)
    corners = [*tip, *upper, *[corner.conjugate() for corner in reversed(upper)]]
    return _closed(corners, [*flank, *_bends(1, rng), *reversed(flank), *_bends(1 - len(tip), rng)])


def _half_turned(rng: Random) -> Contour:
    half = _fan(rng.randint(2, 4), 180, rng)
    return _closed(half + [-corner for corner in half], _bends(len(half), rng) * 2)


def _necked(rng: Random) -> Contour:
    """Two broad ends and a narrow waist."""
    waist = rng.uniform(0.08, 0.16)
    right, left = (complex(rng.uniform(0.5, 1), rng.uniform(0.45, 0.8)) for _ in range(2))
    left = rng.choice((left, right))
    neck = rng.choice(([0.0], [0.25, -0.25]))
    upper = [right, *[complex(x, waist) for x in neck], -left.conjugate()]
    flank = [0.0] * (len(upper) - 1)
    ends = [rng.choice((0, 0, 90, 150)) for _ in range(2)]
    corners = upper + [corner.conjugate() for corner in reversed(upper)]
    return _closed(corners, [*flank, ends[0], *flank, ends[1]], "necked")


def _open(rng: Random) -> Contour:
    """A closed contour less one edge, or a smooth chain of lines and arcs."""
    if rng.random() < 0.6:
        whole = rng.choice((_part, _mirrored, _half_turned))(rng)
        return Contour(whole.corners[:-1], whole.sweeps[:-1]) if len(whole.sweeps) > 2 else _open(rng)
    corners, sweeps, heading = [0j], [0.0], 0.0
    for _ in range(rng.randint(2, 4)):
        sweep = rng.choice([sweep for sweep in (-180, -120, -90, 0, 0, 90, 120, 180) if sweep != sweeps[-1]])
        corners.append(corners[-1] + rng.uniform(0.5, 1) * rotation(heading + sweep / 2))
        sweeps.append(sweep)
        heading += sweep
    return Contour(corners, sweeps[1:])


def _thin(rng: Random) -> Contour:
    corners = rng.choice((_part, _mirrored, _half_turned))(rng).corners[:-1]
    if len(corners) < 3:
        return _closed([0, 1], [rng.randrange(50, 100, 10), rng.choice((-30, 0))])
    squash = rng.uniform(0.14, 0.24)
    return _closed([complex(corner.real, corner.imag * squash) for corner in corners])


def _crossed(rng: Random) -> Contour:
    corners = _fan(count := rng.randint(4, 8), 360, rng)
    index = rng.randrange(count - 1)
    corners[index : index + 2] = corners[index + 1], corners[index]
    return _closed(corners, _bends(count, rng))
