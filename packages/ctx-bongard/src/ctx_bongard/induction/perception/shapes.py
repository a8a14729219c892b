"""Regions of the page, known by their outlines."""

import math
from functools import cached_property

import cv2
import numpy as np

from ctx_bongard.induction.perception import raster
from ctx_bongard.induction.perception.curves import Curve, evenly_spaced, spectrum
from ctx_bongard.induction.perception.raster import Contour, Points
from ctx_bongard.induction.perception.things import NOWHERE, Thing, mean, unit

SHALLOWEST_DENT = 3.2  # pixels
MOST_DENTS = 8
CORNERS = {"circle": 0, "triangle": 3, "quadrilateral": 4}


class Dent(Thing):
    """A bay between a shape and its convex hull. It points out of the shape."""

    def __init__(self, shore: Points, depth: float, host: Thing) -> None:
        body = raster.pixels_of(raster.filled(raster.rounded_contour(shore)))
        super().__init__(shore, host, body)
        self.depth, self.mouth = depth, abs(complex(shore[-1] - shore[0]))
        self.direction = unit(complex(shore[0] + shore[-1]) / 2 - self.centre)


class Shape(Thing):
    """Everything within a contour."""

    closed = True

    def __init__(self, contour: Contour, host: Thing | None = None, solid: bool = False) -> None:
        self.contour, self.solid, self.mask = contour, solid, raster.filled(contour)
        super().__init__(raster.points_of(contour), host, raster.pixels_of(self.mask))
        self.area, self.hull = len(self.offsets), cv2.convexHull(contour)
        self.hull_area, self.hull_length = cv2.contourArea(self.hull) + 0.5, cv2.arcLength(self.hull, True) + 1
        self.convexity = (cv2.contourArea(contour) + 0.5) / self.hull_area
        self.direction = unit(self.skew)  # towards a triangle's apex, or the open side of a curve

    @cached_property
    def rim(self) -> Points:
        """The outline, evenly spaced and anticlockwise."""
        rim = evenly_spaced(self.points, True)
        return rim if cv2.contourArea(self.contour, True) < 0 else rim[::-1]

    @cached_property
    def outline(self) -> Curve:
        return Curve(self.rim, True, self.host or self, smooth=self.is_oval)

    @property
    def corner_count(self) -> float:
        return CORNERS.get(self.kind, len(self.outline.corners))

    @cached_property
    def box(self) -> list[float]:
        """The breadth and the length of the smallest rectangle around it."""
        return sorted(cv2.minAreaRect(self.hull)[1])

    @cached_property
    def reach(self) -> float:
        """The radius of the smallest circle around it."""
        return float(cv2.minEnclosingCircle(self.hull)[1])

    @cached_property
    def inradius(self) -> float:
        return float(raster.depth(self.mask).max())

    @property
    def circularity(self) -> float:
        """The share of the smallest circle around it that its hull fills, and so for the next two."""
        return float(self.hull_area / (math.pi * self.reach**2 + 0.5))

    @property
    def rectangularity(self) -> float:
        return float(self.hull_area / (self.box[0] * self.box[1] + 0.5))

    @cached_property
    def triangularity(self) -> float:
        if self.hull_area < 5:
            return 0.6
        corners = cv2.approxPolyDP(self.hull, 0.7, True) if len(self.hull) > 16 else self.hull
        z = raster.points_of(corners)
        largest = ((z - z[:, None])[:, :, None].conj() * (z - z[:, None])[:, None]).imag.max() / 2
        return float(largest / self.hull_area)  # by the largest triangle within, which is quicker and as telling

    @cached_property
    def unevenness(self) -> float:
        """How far its outline strays from an ellipse, as a share of the radius."""
        offsets = self.rim - self.centre
        stretch = self.tilt / (1 + math.sqrt(1 - abs(self.tilt) ** 2))
        radii = abs(offsets - stretch * offsets.conj())
        return math.sqrt(max(0.0, mean(radii**2).real / (mean(radii).real + 1e-9) ** 2 - 1))

    @cached_property
    def is_oval(self) -> bool:
        is_even = self.unevenness < 0.03 + 0.13 / (self.box[0] / 2 + 1)
        is_smooth = is_even and self.rectangularity < 0.9 + 0.1 / self.radius
        return self.convexity > 0.8 and (is_smooth or self.area < 25) and not self._has_clear_corners()

    @cached_property
    def kind(self) -> str:
        """circle, ellipse, triangle, quadrilateral or other."""
        if not self.closed or self.convexity < 0.75 or self.dents:
            return "other"
        if self.is_oval:
            return "circle" if self.elongation < 0.22 + 0.4 / self.radius else "ellipse"
        if self.rectangularity > 0.88:
            return "quadrilateral"
        corners, sides_are_straight = len(self.outline.corners), self.radius < 8 or self.outline.straightness > 0.6
        if self.triangularity > max(0.64, 0.9 - 0.9 / self.radius) or (corners == 3 and self.triangularity > 0.6):
            return "triangle" if sides_are_straight else "other"
        if self.radius < 6 and corners < 3 and self.circularity > 0.7:
            return "circle"
        return "quadrilateral" if corners == 4 and sides_are_straight else "other"

    @cached_property
    def signature(self) -> Points:
        return spectrum(self.rim)

    @cached_property
    def mirrored(self) -> Points:
        """Its correlation with its mirror image from each starting point, whose phase is twice the mirror's angle."""
        return np.fft.ifft(self.signature**2, norm="forward")

    def turned(self, parts: int) -> float:
        """Its correlation with itself after a turn of 1 / parts."""
        same = self.signature[1::parts]
        return float(np.vdot(same, same).real)

    @cached_property
    def handedness(self) -> float:
        """Positive if it is twisted as an S is, negative as a Z."""
        squares = self.offsets**2
        return (self.tilt.conjugate() * mean(squares * abs(squares))).imag / self.radius**4

    @cached_property
    def tip(self) -> complex:
        """The direction of its sharpest point."""
        outline = self.outline
        return NOWHERE if self.is_oval else unit(complex(outline.points[outline.turns.argmax()]) - self.centre)

    @cached_property
    def dents(self) -> list[Dent]:
        """Largest first."""
        if self.hull_area * (1 - self.convexity) < 8:
            return []
        index = np.sort(cv2.convexHull(self.contour, returnPoints=False).ravel()).tolist()
        loop, bays = np.concatenate([self.points, self.points]), []
        for start, stop in zip(index, [*index[1:], index[0] + len(self.points)], strict=True):
            if stop - start > 5:
                shore = loop[start : stop + 1]
                depth = abs(((shore - shore[0]) * unit(complex(shore[-1] - shore[0])).conjugate()).imag).max()
                bays += [Dent(shore, float(depth), self)] if depth > min(SHALLOWEST_DENT, 1.3 + self.radius / 4) else []
        return sorted(bays, key=lambda dent: -dent.radius)[:MOST_DENTS]

    @cached_property
    def lobes(self) -> list[Thing]:
        """The bodies that narrower necks join, largest first. A shape without a neck has none."""
        if self.convexity > 0.95 or self.inradius < 4:
            return []
        depth = raster.depth(self.mask)
        lobes: list[Contour] = []
        for level in (0.25, 0.45, 0.65):
            cut = max(1.5, level * self.inradius)
            cores = [core for core in raster.outlines((depth > cut).view(np.uint8)) if len(core) > 7]
            lobes = cores if len(cores) > max(1, len(lobes)) else lobes
        return [Thing(raster.points_of(core), self) for core in lobes]

    @cached_property
    def neck(self) -> complex:
        """The way through the narrowest place between its two largest lobes, as long as that place is wide."""
        if not self.lobes:
            return NOWHERE
        depth = raster.depth(self.mask)
        for radius in range(1, int(self.inradius)):
            labels, _ = raster.components((depth > radius).view(np.uint8))
            a, b = (int(raster.sample(labels, lobe.points[:1])[0]) for lobe in self.lobes[:2])
            if a != b:
                first, second = (raster.pixels_of((labels == each).view(np.uint8))[::3] for each in (a, b))
                ways = (first[:: len(first) // 200 + 1, None] - second[:: len(second) // 200 + 1]).ravel()
                return 2 * radius * unit(complex(ways[abs(ways).argmin()]))
        return NOWHERE

    def _has_clear_corners(self) -> bool:
        """A polygon of many sides is nearly a circle."""
        return self.radius > 6 and self.unevenness > 0.018 and len(Curve(self.rim, True).corners) > 4
