"""The things that a selection picks from one drawing, with the arrays that arrangements and relations share."""

import functools
import itertools
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from ctx_bongard.induction.perception import raster
from ctx_bongard.induction.perception.raster import Points
from ctx_bongard.induction.perception.things import Thing, mean, unit
from ctx_bongard.induction.vocabulary.likeness import SAME_SHAPE, shape_distances

COMPASS = np.exp(-2j * np.pi * np.arange(24) / 24)
FEW = 9  # triples are looked at among this many


@functools.cache
def combinations(count: int, size: int) -> tuple[np.ndarray, ...]:
    return tuple(np.array(list(itertools.combinations(range(count), size))).T)


class Members:
    """At least one thing, largest first. What is about pairs needs two."""

    def __init__(self, things: Sequence[Thing]) -> None:
        self.things, self.count, self.first = things, len(things), things[0]
        self.centres = np.array([thing.centre for thing in things])
        self.centre = mean(self.centres)
        self.offsets = self.centres - self.centre
        self.spread = float(np.vdot(self.offsets, self.offsets).real / self.count + 1) ** 0.5
        self.tilt = complex(self.offsets @ self.offsets) / self.count / self.spread**2
        self.sizes = np.log([thing.radius for thing in things])
        self.axes = np.array([thing.axis for thing in things])
        self.size, self.axis = mean(self.sizes).real, mean(self.axes)  # of the things themselves, on average

    def average(self, name: str) -> float:
        return float(sum(getattr(thing, name) for thing in self.things)) / self.count

    @cached_property
    def points(self) -> Points:
        points = np.concatenate([thing.coarse for thing in self.things])
        return points[:: len(points) // 100 + 1]

    @cached_property
    def reach(self) -> np.ndarray:
        """How far they extend in each direction of the compass."""
        return np.asarray((self.points[:, None] * COMPASS).real.max(0))

    @cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        return combinations(self.count, 2)

    @cached_property
    def steps(self) -> Points:
        """From one to the other, for each pair."""
        return self.centres[self.pairs[0]] - self.centres[self.pairs[1]]

    @cached_property
    def distances(self) -> np.ndarray:
        return abs(self.steps)

    @cached_property
    def nearest(self) -> np.ndarray:
        """From each to its neighbour."""
        return np.asarray(np.sort(abs(self.centres[:, None] - self.centres))[:, 1])

    @cached_property
    def angles(self) -> np.ndarray:
        """Between the axes of each pair of things that have one."""
        axes = np.array([unit(thing.axis) for thing in self.things if abs(thing.axis) > 0.5])
        if len(axes) < 2:
            return np.array([np.nan])
        a, b = combinations(len(axes), 2)
        return np.asarray(np.arccos((axes[a] * axes[b].conj()).real) / 2)

    @cached_property
    def triangles(self) -> np.ndarray:
        """[4, T] for each triple: its sides in rising order, then its height over the longest."""
        if not 2 < self.count <= FEW:
            return np.full((4, 1), np.nan)
        a, b, c = (self.centres[index] for index in combinations(self.count, 3))
        sides = np.sort(abs(np.array([a - b, b - c, c - a])), axis=0) + 0.1
        return np.concatenate([sides, [abs(((b - a) * (c - a).conj()).imag) / sides[2]]])

    @cached_property
    def hull(self) -> np.ndarray:
        """Of their centres."""
        return np.asarray(cv2.convexHull(raster.contour_of(self.centres)))

    @cached_property
    def shapes(self) -> np.ndarray:
        """[3, N, N] as `shape_distances` gives them."""
        return shape_distances(self.things)

    @cached_property
    def differences(self) -> np.ndarray:
        """[N, N] in shape, size and fill together. Below 1, two things are the same."""
        solid = np.array([thing.solid for thing in self.things])
        shape = np.maximum(self.shapes[1] + 3, 0) / (SAME_SHAPE + 3)
        return np.asarray(np.hypot(shape, 4 * (self.sizes[:, None] - self.sizes)) + 2 * (solid[:, None] != solid))

    @cached_property
    def twins(self) -> np.ndarray:
        """For each, how many are the same as it, itself included."""
        return np.asarray((self.differences < 1.1).sum(1).clip(1))
