"""What can be said of one thing. To add an attribute, add a line to the list of the things that have it."""

import math

import cv2
import numpy as np

from ctx_bongard.induction.perception import raster
from ctx_bongard.induction.perception.curves import Curve
from ctx_bongard.induction.perception.drawing import Whole
from ctx_bongard.induction.perception.figures import Figure
from ctx_bongard.induction.perception.shapes import Shape
from ctx_bongard.induction.perception.things import Thing, unit
from ctx_bongard.induction.vocabulary.likeness import shape_distance
from ctx_bongard.induction.vocabulary.terms import (
    ANGLE,
    COSINE,
    FLAG,
    NAN,
    PLACE,
    RATIO,
    SHARE,
    Term,
    log,
    nearness,
    polar,
    tally,
)

HALF = raster.SIDE / 2


def _skew(part: np.ndarray) -> float:
    squares = part * part
    return float(squares @ part / len(part) / (squares.sum() / len(part) + 0.1) ** 1.5)


def _mismatch(correlation: float) -> float:
    return nearness(1 - correlation, 0.002) / 2


def _turns(curve: Curve) -> list[float]:
    return [corner.turn for corner in curve.corners]


def _spread(values: list[float]) -> float:
    return log(max(values) / min(values)) if len(values) > 1 else NAN


def _hull_depth(figure: Figure) -> float:
    """How far within a larger figure's hull its centre lies."""
    centre = raster.contour_of(np.array([figure.centre])).ravel().tolist()
    larger = [other for other in figure.others[:4] if other.radius > 0.8 * figure.radius]
    return math.tanh(max(cv2.pointPolygonTest(other.hull, centre, True) for other in larger) / 6) if larger else NAN


def _reach(thing: Thing, kind: str) -> float:
    """How far it is from the nearest end, corner or junction of its figure, or of the largest other."""
    figure = thing.others[0] if isinstance(thing, Figure) and thing.others else thing.host
    spots = getattr(figure, kind, None)
    return log(3 + min(abs(spot.centre - thing.centre) for spot in spots)) if spots else NAN


def _pen(curve: Curve) -> np.ndarray:
    """The log of its width along its length."""
    assert isinstance(curve.host, Figure)
    return np.log(raster.sample(curve.host.thickness, curve.points) + 0.5)


def _swelling(curve: Curve) -> float:
    widths, third = _pen(curve), max(1, curve.length // 3)
    return abs(float(widths[:third].sum() - widths[-third:].sum())) / third


def _shades(whole: Whole) -> np.ndarray:
    """The drawing as greys."""
    return np.asarray(cv2.resize(whole.ink[4:-4, 4:-4].astype(np.float32), (12, 12), interpolation=cv2.INTER_AREA))


def _stretches(whole: Whole) -> int:
    """Pieces of line between ends, corners and junctions."""
    figures = whole.drawing.figures
    return sum(len(each.branches) + len(each.corners) if each.branches else len(each.segments) for each in figures)


def _parts(whole: Whole) -> float:
    """How many there are of whatever a drawing most plainly has several of."""
    d = whole.drawing
    several = (d.figures, d.regions, d.blots, d.dents if d.figures[0].closed else [], d.ends, d.corners)
    return next((len(things) for things in several if len(things) > 2), len(d.figures))


def _widening(columns: np.ndarray) -> float:
    """The log of the ink's height in the second half of the columns over that in the first."""
    heights = (len(columns) - columns[::-1].argmax(0) - columns.argmax(0))[columns.any(0)]
    half = max(1, len(heights) // 2)
    return log((heights[-half:].sum() + half) / (heights[:half].sum() + half))


def _runs(ink: np.ndarray) -> np.ndarray:
    """How many runs of ink each column has."""
    return np.asarray((ink[1:] > ink[:-1]).sum(0) + ink[0])


def _pieces(mask: np.ndarray, connectivity: int) -> int:
    return int(cv2.connectedComponents(mask, connectivity=connectivity)[0]) - 1


def _neck_width(shape: Shape) -> float:
    return min(1.0, abs(shape.neck) / 2 / shape.inradius) if abs(shape.neck) > 0 else 1.0


# fmt: off
POSITION = [
    polar("horizontal position", "on the left", "on the right", PLACE, 3, lambda t: t.centre.real / HALF),
    polar("vertical position", "low down", "high up", PLACE, 3, lambda t: t.centre.imag / HALF),
    Term("distance from the middle", "near the middle", "near the edge", PLACE, 1, lambda t: abs(t.centre) / HALF),
]
PLACEMENT = [
    polar("sideways place", "on the left of its figure", "on the right of its figure", 0.2, 2, lambda t: t.place.real),
    polar("upward place", "at the bottom of its figure", "at the top of its figure", 0.2, 2, lambda t: t.place.imag),
    Term("outward place", "central in its figure", "at the edge of its figure", 0.15, 2, lambda t: abs(t.place)),
]
LANDMARKS = [
    Term("distance from an end", "at a line's end", "far from any line's end", 0.25, 1, lambda t: _reach(t, "ends")),
    Term("distance from a corner", "at a corner", "far from any corner", 0.25, 1, lambda t: _reach(t, "corners")),
    Term("distance from a junction", "at a junction", "far from any junction", 0.25, 0.7,
         lambda t: _reach(t, "junctions")),
]
HEADING = [
    polar("sideways heading", "pointing left", "pointing right", COSINE, 1, lambda t: t.direction.real),
    polar("upward heading", "pointing down", "pointing up", COSINE, 1, lambda t: t.direction.imag),
]
AXIS = [
    polar("orientation", "vertical", "horizontal", COSINE, 4, lambda t: t.axis.real),
    polar("slant", "slanted like \\", "slanted like /", COSINE, 1.5, lambda t: t.axis.imag),
    Term("uprightness", "slanted", "level or upright", COSINE, 1, lambda t: (t.axis * unit(t.axis)).real),
]
PROPORTIONS = [
    Term("size", "small", "large", RATIO, 6, lambda t: log(t.radius)),
    Term("elongation", "compact", "elongated", RATIO, 4, lambda t: t.elongation),
]
EXTENT = [
    Term("width", "narrow", "wide", RATIO, 0.7, lambda t: log(t.extent.real)),
    Term("height", "short", "tall", RATIO, 0.7, lambda t: log(t.extent.imag)),
]
BODY = [*POSITION, *AXIS, *PROPORTIONS, *EXTENT]
BALANCE = [
    polar("sideways taper", "tapering to the left", "tapering to the right", 0.1, 1,
          lambda t: _skew(t.offsets.real)),
    polar("upward taper", "tapering downwards", "tapering upwards", 0.1, 1, lambda t: _skew(t.offsets.imag)),
    Term("taper", "balanced", "thicker at one end", 0.05, 1, lambda t: abs(t.skew)),
]
HULL = [
    Term("roundness", "not round", "round", SHARE, 2, lambda s: s.circularity),
    Term("triangularity", "not triangular", "triangular", SHARE, 2, lambda s: s.triangularity),
    Term("rectangularity", "not rectangular", "rectangular", SHARE, 2, lambda s: s.rectangularity),
]
FORM = [
    *HULL,
    Term("convexity", "concave", "convex", 0.25, 4, lambda s: nearness(1 - s.convexity, 0.05)),
    tally("corner", 5, lambda s: s.corner_count),
]
OUTLINE = [
    Term("area", "small in area", "large in area", 2 * RATIO, 2, lambda s: log(s.area)),
    Term("length", "short", "long", RATIO, 1, lambda s: log(s.box[1] + 1)),
    Term("breadth", "thin", "broad", RATIO, 1, lambda s: log(s.box[0] + 1)),
    Term("plumpness", "slender", "plump", 0.07, 1.5, lambda s: s.inradius / (s.reach + 1)),
    Term("perimeter", "short in outline", "long in outline", RATIO, 1, lambda s: log(len(s.rim))),
    Term("convolution", "simple in outline", "convoluted", 0.07, 1, lambda s: log(len(s.rim) / s.hull_length)),
    Term("ovalness", "not oval", "oval", 0.25, 1.5, lambda s: nearness(s.unevenness, 0.02)),
    Term("straightness", "curved", "straight-sided", 0.15, 4, lambda s: s.outline.straightness),
    Term("roughness", "smooth", "jagged", 0.2, 2, lambda s: log(0.03 + s.outline.roughness)),
    Term("sharpness", "blunt", "sharply pointed", ANGLE, 1.5, lambda s: s.outline.turns.max()),
    Term("notch", "not notched", "sharply notched", ANGLE, 1.5, lambda s: -s.outline.turns.min()),
    Term("regularity", "equal-sided", "unequal-sided", RATIO, 1,
         lambda s: _spread([side.length for side in s.outline.segments])),
    polar("sideways tip", "sharpest on the left", "sharpest on the right", 0.3, 0.7, lambda s: s.tip.real),
    polar("upward tip", "sharpest at the bottom", "sharpest at the top", 0.3, 0.7, lambda s: s.tip.imag),
    Term("symmetry", "asymmetric", "mirror-symmetric", 0.2, 2, lambda s: _mismatch(abs(s.mirrored).max())),
    Term("left-right symmetry", "unlike on the left and right", "symmetric about the vertical", 0.2, 1,
         lambda s: _mismatch(-s.mirrored.real.min())),
    Term("up-down symmetry", "unlike above and below", "symmetric about the horizontal", 0.2, 0.5,
         lambda s: _mismatch(s.mirrored.real.max())),
    Term("central symmetry", "changed by a half turn", "centrally symmetric", 0.2, 1, lambda s: _mismatch(s.turned(2))),
    polar("handedness", "twisted one way", "twisted the other way", 0.02, 0.5, lambda s: s.handedness),
    Term("dent depth", "hardly dented", "deeply dented", 0.1, 1,
         lambda s: max((dent.depth for dent in s.dents), default=0) / (s.reach + 1)),
    Term("neck", "narrowed to a neck", "without a neck", 0.15, 1.5, _neck_width),
    polar("neck orientation", "vertical at the neck", "horizontal at the neck", COSINE, 1,
          lambda s: (unit(s.neck) ** 2).real),
    tally("dent", 2, lambda s: len(s.dents)),
    tally("lobe", 1, lambda s: max(1, len(s.lobes))),
    tally("inflection", 0.7, lambda s: s.outline.inflections),
    tally("outward corner", 1, lambda s: sum(turn > 0 for turn in _turns(s.outline))),
    tally("inward corner", 1.5, lambda s: sum(turn < 0 for turn in _turns(s.outline))),
    tally("acute angle", 1, lambda s: sum(abs(turn) > 1.8 for turn in _turns(s.outline))),
    tally("right angle", 1, lambda s: sum(abs(abs(turn) - math.pi / 2) < 0.2 for turn in _turns(s.outline))),
]
FILL = [Term("fill", "outlined", "solid", FLAG, 6, lambda t: t.solid)]
TEXTURE = [
    Term("ink", "drawn with little ink", "drawn with much ink", 1.5 * RATIO, 1, lambda t: log(len(t.texture.pixels))),
    Term("density", "sparsely inked", "densely inked", 0.1, 1.5, lambda t: len(t.texture.pixels) / t.area),
    Term("line length", "drawn with little line", "drawn with much line", RATIO, 1, lambda t: log(t.texture.edges[0])),
    Term("pen", "thinly drawn", "thickly drawn", 0.08, 1.5, lambda t: log(len(t.texture.pixels) / t.texture.edges[0])),
    polar("sideways weight", "heavier on the left", "heavier on the right", 0.05, 1, lambda t: t.texture.shift.real),
    polar("upward weight", "heavier below", "heavier above", 0.05, 1, lambda t: t.texture.shift.imag),
    polar("grain", "lined vertically", "lined horizontally", 0.12, 2, lambda t: t.texture.edges[1].real),
    polar("grain's slant", "lined like \\", "lined like /", 0.12, 1, lambda t: t.texture.edges[1].imag),
    Term("grain's strength", "drawn in all directions", "drawn in one direction", 0.1, 1,
         lambda t: abs(t.texture.edges[1])),
    Term("grid", "drawn on the slant", "drawn level and upright", 0.15, 1.5, lambda t: t.texture.edges[2].real),
    Term("squareness", "not drawn at right angles", "drawn at right angles", 0.1, 1, lambda t: abs(t.texture.edges[2])),
    Term("symmetry of ink", "asymmetric in detail", "mirror-symmetric in detail", 0.3, 1.5,
         lambda t: nearness(t.texture.mirrored.min(), 0.015)),
    Term("left-right symmetry of ink", "unlike in its left and right halves", "alike in its left and right halves", 0.3,
         1, lambda t: nearness(t.texture.mirrored[18], 0.015)),
    Term("up-down symmetry of ink", "unlike in its upper and lower halves", "alike in its upper and lower halves", 0.3,
         0.5, lambda t: nearness(t.texture.mirrored[0], 0.015)),
    Term("rotational symmetry", "changed by any turn", "rotationally symmetric", 0.3, 1,
         lambda t: nearness(t.texture.turned.min(), 0.015)),
]
TOPOLOGY = [
    Term("closure", "open", "closed", FLAG, 4, lambda f: f.closed),
    tally("hole", 3, lambda f: f.hole_count),
]
NESTING = [
    Term("nesting", "outermost", "nested", FLAG, 1.5, lambda f: f.nesting),
    tally("figure inside", 2, lambda f: len(f.contents)),
]
STROKES = [
    tally("line end", 2, lambda f: len(f.ends)),
    tally("junction", 2, lambda f: len(f.junctions)),
    tally("crossing", 2, lambda f: sum(len(junction.arms) > 3 for junction in f.junctions)),
    tally("line", 1, lambda f: len(f.lines)),
    tally("segment", 1, lambda f: len(f.segments)),
    tally("curved segment", 1, lambda f: sum(not segment.straight for segment in f.segments)),
]
COMPANY = [
    Term("isolation", "close to another", "far from the others", 0.25, 1.5, lambda f: log(f.gap + 2)),
    tally("close neighbour", 1,
          lambda f: sum(abs(o.centre - f.centre) < 1.5 * (f.reach + o.reach) + 3 for o in f.others)),
    Term("outwardness", "amid the others", "outside the others", 0.15, 1,
         lambda f: abs(sum(unit(o.centre - f.centre) for o in f.others)) / len(f.others) if f.others[1:] else NAN),
    polar("enclosure", "clear of the larger figures", "embraced by a larger figure", 0.25, 1, _hull_depth),
    polar("neighbour's side", "right of its neighbour", "left of its neighbour", 0.3, 0.5,
          lambda f: unit(f.nearest.centre - f.centre).real if f.nearest else NAN),
    polar("neighbour's level", "above its neighbour", "below its neighbour", 0.3, 0.5,
          lambda f: unit(f.nearest.centre - f.centre).imag if f.nearest else NAN),
    Term("neighbour's fill", "nearest to an outlined figure", "nearest to a solid figure", FLAG, 0.7,
         lambda f: f.nearest.solid if f.nearest else NAN),
    Term("neighbour's corners", "nearest to a rounder figure", "nearest to a more angular figure", 0.5, 0.7,
         lambda f: min(f.nearest.corner_count, 6) if f.nearest else NAN),
    Term("likeness to neighbour", "shaped like its neighbour", "shaped unlike its neighbour", 0.25, 0.7,
         lambda f: shape_distance(f, f.nearest) if f.nearest else NAN),
    Term("likeness to container", "shaped like the figure around it", "shaped unlike the figure around it", 0.25, 0.7,
         lambda f: shape_distance(f, f.host) if f.host else NAN),
]
STRETCH = [
    *BODY,
    Term("length", "short", "long", RATIO, 3, lambda s: log(s.length)),
    Term("bend", "straight", "bent", 0.3, 4, lambda s: log(0.03 + s.bow / s.length)),
    polar("sideways bulge", "bulging left", "bulging right", 0.04, 1, lambda s: s.bulge.real),
    polar("upward bulge", "bulging down", "bulging up", 0.04, 1.5, lambda s: s.bulge.imag),
]
LINE = [
    *STRETCH,
    Term("closure", "open", "closed", FLAG, 3, lambda c: c.closed),
    Term("straightness", "curved", "made of straight pieces", 0.15, 3, lambda c: c.straightness),
    Term("roughness", "smooth", "jagged", 0.2, 1.5, lambda c: log(0.03 + c.roughness)),
    Term("sharpness", "gently turning", "sharply turning", ANGLE, 1.5, lambda c: abs(c.turns).max()),
    Term("turning", "turning little", "turning much", 0.2, 1, lambda c: log(1 + abs(c.bends).sum())),
    Term("winding", "unwound", "coiled", 0.25, 1.5, lambda c: log(1 + abs(sum(c.winding)))),
    polar("coil", "curling clockwise", "curling anticlockwise", 0.25, 2, lambda c: NAN if c.closed else c.coil),
    polar("twist", "twisted like a Z", "twisted like an S", 0.3, 0.7,
          lambda c: NAN if c.closed else math.tanh((c.winding[0] - c.winding[1]) / 3)),
    Term("gap", "close at the ends", "far apart at the ends", 0.25, 1.5,
         lambda c: NAN if c.closed else log(abs(c.chord) + 3)),
    polar("chord", "ending one above the other", "ending side by side", COSINE, 1,
          lambda c: NAN if c.closed else (unit(c.chord) ** 2).real),
    polar("ends' headings", "ending in opposite directions", "ending in one direction", COSINE, 1,
          lambda c: c.end_headings.real),
    Term("ends' angle", "perpendicular at the ends", "parallel at the ends", 0.3, 1,
         lambda c: (c.end_headings**2).real),
    Term("thickness", "thin", "thick", 0.08, 1, lambda c: _pen(c).sum() / c.length),
    Term("swelling", "as thick at both ends", "thicker at one end", 0.12, 0.7, _swelling),
    Term("evenness", "of even thickness", "of uneven thickness", 0.2, 0.7, lambda c: np.ptp(_pen(c))),
    tally("corner", 3, lambda c: len(c.corners)),
    tally("inflection", 1.5, lambda c: c.inflections),
]
END = [*POSITION, *PLACEMENT, *HEADING, *AXIS]
CORNER = [*END, Term("angle", "sharp", "blunt", ANGLE, 6, lambda s: s.angles[0])]
JUNCTION = [
    *END,
    Term("smallest angle", "narrowly forked", "widely forked", ANGLE, 3, lambda s: s.angles[0]),
    Term("largest angle", "evenly forked", "one-sided", ANGLE, 2, lambda s: s.angles[-1]),
    tally("arm", 4, lambda s: len(s.arms)),
]
DENT = [
    *BODY, *HEADING, *PLACEMENT,
    Term("depth", "shallow", "deep", RATIO, 2, lambda d: log(d.depth)),
    Term("mouth", "narrow at the mouth", "wide at the mouth", RATIO, 2, lambda d: log((d.mouth + 1) / d.radius)),
]
CLUSTER = [
    *BODY,
    tally("figure", 10, lambda c: len(c.members)),
    tally("corner", 0.7, lambda c: sum(f.corner_count for f in c.members)),
    tally("region", 2, lambda c: sum(len(f.holes) + len(f.blots) for f in c.members)),
    tally("kind of shape", 2, lambda c: len({f.kind for f in c.members})),
    tally("kind of fill", 2, lambda c: len({f.solid for f in c.members})),
    tally("solid figure", 1, lambda c: sum(f.solid for f in c.members)),
]
WHOLE = [
    *BODY, *BALANCE, *HULL, *TEXTURE,
    Term("darkness", "mostly white", "mostly black", 0.04, 1.5, lambda w: len(w.texture.pixels) / raster.SIDE**2),
    Term("margin", "touching the edge", "clear of the edge", 0.25, 1,
         lambda w: log(HALF - abs(w.points.view(float)).max())),
    Term("emptiness", "without an empty space", "around an empty space", RATIO, 1,
         lambda w: log(1 + (w.texture.clearance * w.mask).max())),
    Term("middle", "inked in its middle", "empty in its middle", 0.3, 1,
         lambda w: log(1 + raster.sample(w.texture.clearance, np.array([w.centre]))[0])),
    polar("rightward growth", "taller on the left", "taller on the right", RATIO, 1.5, lambda w: _widening(w.columns)),
    polar("downward growth", "wider at the top", "wider at the bottom", RATIO, 1.5, lambda w: _widening(w.columns.T)),
    Term("contrast", "evenly shaded", "sharply shaded", 0.07, 0.5, lambda w: abs(np.diff(_shades(w))).max()),
    Term("greyness", "black and white", "grey", 0.02, 0.5,
         lambda w: ((grey := _shades(w)) * (1 - grey)).sum() / 144),
    tally("corner of its hull", 1, lambda w: w.corner_count),
    tally("patch of ink", 1, lambda w: _pieces(w.drawing.scanned, 8)),
    tally("patch of paper", 1, lambda w: _pieces(1 - w.drawing.scanned, 4)),
    tally("column", 0.5, lambda w: int(_runs(w.columns.any(0)))),
    tally("row", 0.5, lambda w: int(_runs(w.columns.any(1)))),
    tally("line in one column", 0.5, lambda w: _runs(w.columns).max()),
    tally("line in one row", 0.5, lambda w: _runs(w.columns.T).max()),
    tally("level of nesting", 2, lambda w: 1 + max(f.nesting for f in w.drawing.figures)),
    tally("piece of line", 2, _stretches),
    tally("part", 2, _parts),
]

SHAPE = [*BODY, *BALANCE, *FORM, *OUTLINE]
FIGURE = [*SHAPE, *FILL, *TOPOLOGY, *NESTING, *STROKES, *TEXTURE, *COMPANY, *PLACEMENT, *LANDMARKS]
REGION_AT_A_GLANCE = [*POSITION, *AXIS, *PROPORTIONS, *FORM, *FILL, *PLACEMENT, *LANDMARKS]
FIGURE_AT_A_GLANCE = [*REGION_AT_A_GLANCE, *TOPOLOGY, *NESTING, *HEADING, *COMPANY]
SILHOUETTE = [*AXIS, *PROPORTIONS, *EXTENT, *FORM, *OUTLINE, *TOPOLOGY, *STROKES]
# fmt: on
