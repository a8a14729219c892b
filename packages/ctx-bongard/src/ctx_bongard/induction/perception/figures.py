"""Figures: connected patches of ink, with the holes, lines and solid parts that they are made of."""

import math
from functools import cached_property

import cv2
import numpy as np

from ctx_bongard.induction.perception import raster
from ctx_bongard.induction.perception.curves import Curve, Segment, evenly_spaced
from ctx_bongard.induction.perception.raster import Contour, Mask
from ctx_bongard.induction.perception.shapes import Shape
from ctx_bongard.induction.perception.skeleton import trace
from ctx_bongard.induction.perception.things import Spot, Thing, mean

MOST_FIGURES, MOST_PARTS = 32, 24  # beyond these, they are only counted
SHARED = 0.4  # of its outline, at most, is shared by a shape that only touches others
MIRRORS = np.exp(2j * math.pi * np.arange(36) / 36)[:, None]
TURNS = np.exp(2j * math.pi / np.arange(2, 7))[:, None]


class Figure(Shape):
    """As a shape, it is everything within its outer edge. Its `host` is the figure around it."""

    nearest: "Figure | None" = None
    gap = math.nan  # to the nearest

    def __init__(self, contour: Contour, ink: Mask, holes: list[Contour]) -> None:
        super().__init__(contour)
        self.ink, self.inked = ink, cv2.countNonZero(ink)
        self._holes = raster.longest_first([hole for hole in holes if cv2.contourArea(hole) >= 5])
        self.hole_count = len(self._holes)
        self.contents: list[Figure] = []
        self.others: list[Figure] = []
        self.half_width = float(raster.depth(ink).max())
        fill, is_bar = self.inked / self.area, self.elongation > 0.4 * self.half_width + 0.2
        is_dot = self.area < 45 and self.elongation < 0.6 and self.convexity > 0.75 and not self._holes
        if self.half_width > 4.5:  # not a blot on a line
            is_broad = cv2.countNonZero(raster.opened(ink, 3)) > 0.5 * self.inked
        else:
            is_broad = self.half_width > 1.9 and not is_bar and self.convexity > 0.7
        self.solid = is_dot or (is_broad and fill > (0.7 if self.half_width > 4.5 else 0.92))
        self.closed = self.solid or sum(map(cv2.contourArea, self._holes)) > 0.3 * max(0, self.area - len(contour))

    @property
    def nesting(self) -> int:
        """How many figures are around it."""
        return self.host.nesting + 1 if isinstance(self.host, Figure) else 0

    @cached_property
    def is_plain(self) -> bool:
        """Whether its outline is all there is to it."""
        if self.solid or self.hole_count != 1:
            return self.solid and self.convexity > 0.6
        near_hole = raster.depth(1 - raster.filled(self._holes[0])) < 3 + 1.5 * min(self.half_width, 2)
        return bool(np.count_nonzero(self.ink > near_hole) < 4)

    @cached_property
    def outline(self) -> Curve:
        return Curve(self.rim, True, self, smooth=self.is_oval)

    @cached_property
    def holes(self) -> list[Shape]:
        if self.is_plain and not self.solid and self.area < 300:  # a small hole is too coarse to have a shape
            return [Shape(self.contour, self)]
        return [Shape(hole, self) for hole in self._holes[:MOST_PARTS]]

    @cached_property
    def blots(self) -> list[Shape]:
        """Its solid parts, even where they touch a line or each other."""
        if self.half_width < 2.3 and not self.solid:
            return []
        if self.solid and self.convexity > 0.9:
            return [Shape(self.contour, self, solid=True)]
        pen = self.inked / (len(self.contour) + sum(map(len, self._holes)))
        parts = raster.outlines(raster.opened(self.ink, 2 if pen < 1.8 or self.half_width < 3.6 else 3))
        return [Shape(part, self, solid=True) for part in parts[:MOST_PARTS]]

    @cached_property
    def _graph(self) -> tuple[list[Curve], list[Spot], list[Segment]]:
        if self.is_plain:
            return [self.outline], [], []
        if self.hole_count > 2 * MOST_PARTS:  # a texture
            return [], [], []
        lines, nodes, branches = trace(self.ink)
        longest = sorted((line for line in lines if len(line.path) > 2), key=lambda line: -len(line.path))
        curves = [Curve(evenly_spaced(path, closed), closed, self) for path, closed in longest[:MOST_PARTS]]
        spots = [Spot(at, arms, self) for at, arms in nodes]
        return curves, spots, [Segment(path, self) for path in branches[:MOST_PARTS] if len(path) > 2]

    @property
    def lines(self) -> list[Curve]:
        return self._graph[0]

    @cached_property
    def ends(self) -> list[Spot]:
        return [spot for spot in self._graph[1] if len(spot.arms) == 1]

    @cached_property
    def junctions(self) -> list[Spot]:
        return [spot for spot in self._graph[1] if len(spot.arms) > 2]

    @property
    def branches(self) -> list[Segment]:
        return self._graph[2]

    @cached_property
    def corners(self) -> list[Spot]:
        return self.outline.corners if self.solid else [corner for line in self.lines for corner in line.corners]

    @property
    def corner_count(self) -> float:
        return super().corner_count if self.is_plain else len(self.corners)

    @cached_property
    def segments(self) -> list[Segment]:
        return [segment for line in self.lines for segment in line.segments]

    @cached_property
    def thickness(self) -> np.ndarray:
        """At each pixel, half the width of the ink there or next to it."""
        return np.asarray(cv2.dilate(raster.depth(self.ink), None))

    @cached_property
    def texture(self) -> "Texture":
        return Texture(self.ink, self)


class Texture:
    """How ink is laid down, whatever it draws."""

    def __init__(self, ink: Mask, whole: Thing) -> None:
        self.ink, self.pixels = ink, raster.pixels_of(ink)
        self.centre = mean(self.pixels)
        self.shift = (self.centre - whole.centre) / whole.radius  # towards the side that has more ink
        self.radius = whole.radius

    @cached_property
    def edges(self) -> tuple[float, complex, complex]:
        """Their length, and their mean e^(2i angle) and e^(4i angle)."""
        x, y, width, height = cv2.boundingRect(self.ink)
        patch = self.ink[max(0, y - 3) : y + height + 3, max(0, x - 3) : x + width + 3].astype(np.float32)
        patch = cv2.GaussianBlur(patch, (5, 5), 0.9)
        along = (cv2.Scharr(patch, -1, 0, 1) + 1j * cv2.Scharr(patch, -1, 1, 0)).ravel()
        strength = abs(along) + 1e-6
        doubled, total = (along / strength) ** 2, float(strength.sum())
        return total / 32, complex(strength @ doubled) / total, complex(strength @ doubled**2) / total

    @cached_property
    def mirrored(self) -> np.ndarray:
        """How far its mirror image lies from it, in radii, for mirrors 5 degrees apart from the horizontal."""
        return self._misfit(MIRRORS * self._offsets.conj())

    @cached_property
    def turned(self) -> np.ndarray:
        """The same after a half turn, a third, and so on to a sixth."""
        return self._misfit(TURNS * self._offsets)

    @cached_property
    def clearance(self) -> np.ndarray:
        return raster.depth(1 - self.ink)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return self.pixels[:: len(self.pixels) // 100 + 1] - self.centre

    def _misfit(self, moved: np.ndarray) -> np.ndarray:
        if self.radius <= 5:
            return np.full(len(moved), math.nan)
        return np.asarray(raster.sample(self.clearance, moved + self.centre).sum(1) / (moved.shape[1] * self.radius))


def patches_in(ink: Mask) -> list[Figure]:
    """Its connected patches, largest first."""
    contours, hierarchy = cv2.findContours(ink, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return []
    holes: dict[int, list[Contour]] = {index: [] for index in np.flatnonzero(hierarchy[0, :, 3] < 0).tolist()}
    for contour, parent in zip(contours, hierarchy[0, :, 3].tolist(), strict=True):
        holes.get(parent, []).append(contour)
    order = sorted(holes, key=lambda index: -len(contours[index]))
    if len(order) < 20 and len(contours[order[0]]) > 12:  # a few specks beside a drawing are not part of it
        order = [index for index in order if len(contours[index]) > 2]
    labels, figures = raster.components(ink)[0], []
    for index in order[: MOST_FIGURES if len(order) < 4 * MOST_FIGURES else 4]:
        x, y = contours[index][0, 0]
        figures.append(Figure(contours[index], (labels == labels[y, x]).view(np.uint8), holes[index]))
    return _largest_first(figures)


def untangled(patch: Figure) -> list[Figure]:
    """The figures that a patch is made of, if they only touch or overlap; or else the patch itself."""
    if patch.is_plain or not 1 < len(patch.holes) + len(patch.blots) < 8:
        return [patch]
    return _touching(patch) or _overlapping(patch) or [patch]


def _overlapping(patch: Figure) -> list[Figure]:
    """Lines that run right through each other, if one of them is an outline."""
    lines = [line for line in patch.lines if line.length > 12]
    only_cross = all(len(junction.arms) % 2 == 0 for junction in patch.junctions)
    if not (only_cross and 1 < len(lines) < 5 and any(line.closed for line in lines)):
        return []
    paths = ((raster.rounded_contour(line.points), line.closed) for line in lines)
    inks = (cv2.polylines(raster.blank(), [path], closed, 1, 2) & patch.ink for path, closed in paths)
    return [part for ink in inks for part in patches_in(ink)[:1]]


def _touching(patch: Figure) -> list[Figure]:
    """Simple shapes that share little of their outlines, and that together are nearly all of the patch."""
    pen = raster.disk(2 if patch.half_width > 1.3 else 1)
    inks = [patch.mask - cv2.erode(patch.mask, pen)] if patch.kind != "other" else []
    inks += [cv2.dilate(hole.mask, pen) for hole in patch.holes if hole.kind != "other"]
    inks += [blot.mask for blot in patch.blots if blot.kind != "other" and blot.inradius > 3]
    taken, parts = raster.blank(), []
    for ink in (ink & patch.ink for ink in inks):
        if cv2.countNonZero(ink & taken) < SHARED * cv2.countNonZero(ink):
            taken |= ink
            parts += patches_in(ink)[:1]
    is_whole = len(parts) > 1 and cv2.countNonZero(taken) > 0.8 * patch.inked
    return parts if is_whole and not patch.ends and all(part.closed for part in parts) else []


def introduced(figures: list[Figure]) -> list[Figure]:
    """Largest first, each now knowing the figure around it and its nearest neighbour."""
    figures = _largest_first(figures)
    for rank, figure in enumerate(figures):
        edge = figure.coarse
        around = (larger for larger in reversed(figures[:rank]) if larger.area > figure.area and larger.hole_count)
        if host := next((each for each in around if raster.sample(each.mask, edge).sum() > 0.7 * len(edge)), None):
            figure.host = host
            host.contents.append(figure)
    if len(figures) > 1:
        for figure, row in zip(figures, gaps_between(figures), strict=True):
            figure.nearest, figure.gap = figures[row.argmin()], float(row.min())
            figure.others = [other for other in figures if other is not figure]
    return figures


def _largest_first(figures: list[Figure]) -> list[Figure]:
    return sorted(figures, key=lambda figure: -figure.hull_area - figure.hull_length)


def gaps_between(things: list[Figure]) -> np.ndarray:
    """[N, N] from edge to edge, and infinite on the diagonal."""
    points = np.concatenate([thing.coarse for thing in things]).astype(np.complex64)
    starts = np.cumsum([0, *(len(thing.coarse) for thing in things[:-1])])
    gaps = np.minimum.reduceat(np.minimum.reduceat(abs(points[:, None] - points), starts, 1), starts, 0)
    np.fill_diagonal(gaps, np.inf)
    return np.asarray(gaps)
