"""Everything that is perceived on one page."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

import cv2
import numpy as np

from ctx_bongard.induction.perception import raster
from ctx_bongard.induction.perception.figures import Figure, Texture, gaps_between, introduced, patches_in, untangled
from ctx_bongard.induction.perception.mending import mended
from ctx_bongard.induction.perception.raster import Mask
from ctx_bongard.induction.perception.shapes import Shape
from ctx_bongard.induction.perception.things import Thing

T = TypeVar("T", bound=Thing)

MOST = 40  # things of one kind
TOUCHING, APART = 5.0, 17.0  # gaps, in pixels, that never and that always part two clusters
CLOSE = 8.0
SMALL = 5.5  # the radius of a figure that may stand for a point


class Cluster(Thing):
    """Figures that lie together."""

    def __init__(self, members: Sequence[Figure]) -> None:
        super().__init__(np.concatenate([member.coarse for member in members]))
        self.members = members


class Whole(Shape):
    """All the ink as one thing. As a shape, it is its convex hull."""

    def __init__(self, drawing: "Drawing") -> None:
        hull = raster.filled(cv2.convexHull(cv2.findNonZero(drawing.ink)))
        super().__init__(raster.outlines(hull)[0])
        self.drawing, self.ink, self.texture = drawing, drawing.ink, Texture(drawing.ink, self)

    @cached_property
    def columns(self) -> Mask:
        """The ink, cropped."""
        x, y, width, height = cv2.boundingRect(self.ink)
        return self.ink[y : y + height, x : x + width]


class Drawing:
    """Lists of things, each with the largest first."""

    def __init__(self, ink: Mask) -> None:
        self.scanned, self.ink = ink, mended(ink)
        self.patches = patches_in(self.ink)
        self.figures = figures = introduced([figure for patch in self.patches for figure in untangled(patch)])
        self.whole = [Whole(self)] if figures else []
        self.holes = _largest([hole for figure in figures for hole in figure.holes])
        self.blots = _largest([blot for figure in figures for blot in figure.blots])
        self.regions = _largest(self.holes + self.blots)  # the shapes of a drawing in which they touch
        self.dents = _largest([dent for figure in figures[:3] for dent in figure.dents])
        self.lobes = _largest([lobe for figure in figures[:3] for lobe in figure.lobes])
        self.lines = _largest([line for figure in figures for line in figure.lines])
        self.segments = _largest([segment for figure in figures for segment in figure.segments])
        self.branches = _largest([branch for figure in figures for branch in figure.branches])
        self.corners = [corner for figure in figures for corner in figure.corners][:MOST]
        self.ends = [end for figure in figures for end in figure.ends][:MOST]
        self.junctions = [junction for patch in self.patches for junction in patch.junctions][:MOST]

    @cached_property
    def points(self) -> list[Thing]:
        """Small figures, and the ends and corners of the others."""
        points: list[Thing] = []
        for figure in self.figures:
            points += [figure] if figure.radius < SMALL else [*figure.ends, *figure.corners]
        return points[:MOST]

    @cached_property
    def clusters(self) -> list[Cluster]:
        """Single linkage, cut where the gaps grow most."""
        links = self._links
        gaps = np.unique([TOUCHING, *links[links > TOUCHING], links.max(initial=APART)]) + 2
        return self._linked(gaps[(gaps[1:] / gaps[:-1]).argmax()] - 2)

    @cached_property
    def huddles(self) -> list[Cluster]:
        """Figures that all but touch."""
        return self._linked(CLOSE)

    @cached_property
    def spaces(self) -> list[Shape]:
        """Bare paper amid the ink, whether or not a line runs all round it."""
        if not self.whole:
            return []
        paper = raster.opened(self.whole[0].mask & (1 - raster.bridged(self.ink, 2.5)), 3)
        return _largest([Shape(contour, self.whole[0]) for contour in raster.outlines(paper)[:4]])

    @cached_property
    def silhouettes(self) -> list[Figure]:
        """What the drawing looks like from afar, where dots, dashes and hatching run together."""
        return patches_in(self._dots_joined() | raster.bridged(self.ink, 4.5))[:1]

    @cached_property
    def _links(self) -> np.ndarray:
        """[N, N] the widest gap on the best way from one figure to another."""
        links = gaps_between(self.figures) if self.figures else np.zeros((0, 0))
        np.fill_diagonal(links, 0)
        for via in range(len(links)):
            links = np.minimum(links, np.maximum(links[:, via, None], links[via]))
        return links

    def _linked(self, gap: float) -> list[Cluster]:
        groups = dict.fromkeys(tuple(np.flatnonzero(row <= gap + 1e-3)) for row in self._links)
        return _largest([Cluster([self.figures[index] for index in group]) for group in groups])

    def _dots_joined(self) -> Mask:
        page, dots = raster.blank(), np.array([each.centre for each in self.figures if each.radius < SMALL])
        if len(dots) > 5:
            distances = abs(dots[:, None] - dots) + np.diag(np.full(len(dots), np.inf))
            pairs = np.argwhere(np.triu(distances < 1.4 * np.median(distances.min(1))))
            cv2.polylines(page, [raster.rounded_contour(dots[pair]) for pair in pairs], False, 1, 4)
        return page


def _largest(things: list[T]) -> list[T]:
    return sorted(things, key=lambda thing: -thing.radius)[:MOST]
