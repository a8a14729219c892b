"""What everything that is perceived has in common: a place, a size and an axis."""

import math
from functools import cached_property

import numpy as np

from ctx_bongard.induction.perception.raster import Points

NOWHERE = complex(math.nan, math.nan)
COARSE = 32  # points that stand for a thing when gaps are measured


def unit(vector: complex) -> complex:
    return vector / (abs(vector) + 1e-9)


def mean(values: np.ndarray) -> complex:
    """Several times faster than numpy's, for the short arrays that perception is made of."""
    return complex(values.sum()) / len(values)


class Thing:
    """Moments are those of `body`, which is by default its `points`. Its `host` is the figure that it is part of."""

    solid = False
    direction = NOWHERE  # where it points, of unit length

    def __init__(self, points: Points, host: "Thing | None" = None, body: Points | None = None) -> None:
        body = points if body is None else body
        self.points, self.host, self.centre = points, host, mean(body)
        self.offsets = body - self.centre
        variance = np.vdot(self.offsets, self.offsets).real / len(body) + 1 / 6  # a pixel has some extent
        self.radius = math.sqrt(variance)
        self.tilt = complex(self.offsets @ self.offsets) / len(body) / variance  # e^(2i angle), shorter when compact

    @cached_property
    def elongation(self) -> float:
        """The log of length over breadth."""
        return math.atanh(min(abs(self.tilt), 0.995))

    @cached_property
    def axis(self) -> complex:
        """e^(2i angle) of the long axis, fading to 0 for a thing that has none."""
        return unit(self.tilt) * min(1.0, 4 * abs(self.tilt))

    @cached_property
    def skew(self) -> complex:
        """Points towards the thin end."""
        return complex(np.vdot(self.offsets, self.offsets**2)) / len(self.offsets) / self.radius**3

    @cached_property
    def extent(self) -> complex:
        """Width and height."""
        x, y = self.points.real, self.points.imag
        return complex(x.max() - x.min() + 1, y.max() - y.min() + 1)

    @cached_property
    def place(self) -> complex:
        """Where it lies in its host, in the host's radii."""
        return (self.centre - self.host.centre) / self.host.radius if self.host else NOWHERE

    @cached_property
    def coarse(self) -> Points:
        return self.points[:: len(self.points) // COARSE + 1]

    @cached_property
    def signature(self) -> Points | None:
        """The spectrum of its outline, whatever its place and size, if it has one."""
        return None

    @property
    def corner_count(self) -> float:
        return math.nan


class Spot(Thing):
    """A line's end, a corner or a junction. `arms` are the directions in which lines leave it."""

    def __init__(self, at: complex, arms: list[complex], host: Thing | None, turn: float = math.nan) -> None:
        super().__init__(np.array([at]), host)
        self.arms, self.direction = arms, -unit(sum(arms))
        self.turn = turn  # of a corner, in radians; positive where an outline is convex
        self.axis = self.direction**2

    @cached_property
    def angles(self) -> list[float]:
        """Between neighbouring arms, smallest first."""
        headings = sorted(math.atan2(arm.imag, arm.real) for arm in self.arms)
        return sorted(b - a for a, b in zip(headings, [*headings[1:], headings[0] + math.tau], strict=True))
