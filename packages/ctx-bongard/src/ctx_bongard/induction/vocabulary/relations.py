"""What can be said of one selection against another. A phrase ends where the second is named."""

import math

import numpy as np

from ctx_bongard.induction.perception.things import mean, unit
from ctx_bongard.induction.vocabulary.likeness import shape_distance
from ctx_bongard.induction.vocabulary.members import COMPASS, Members
from ctx_bongard.induction.vocabulary.terms import COSINE, FLAG, NAN, RATIO, Term, log, nearness, polar

OPPOSITE = np.roll(np.arange(len(COMPASS)), len(COMPASS) // 2)


def clipped(difference: float) -> float:
    """Whether there are more matters, and how many more hardly does."""
    return 1.5 * math.tanh(difference)


def _gap(a: Members, b: Members) -> float:
    return log(2 + abs(a.points[:, None] - b.points).min())


def _within(a: Members, b: Members) -> float:
    return math.tanh((b.reach - (a.centre * COMPASS).real).min() / 8)


def _separation(a: Members, b: Members) -> float:
    return math.tanh(-(a.reach + b.reach[OPPOSITE]).min() / 12)


def _bearings(a: Members, b: Members) -> np.ndarray:
    """The unit directions to each of `a`, seen from `b` with its long axis as 1."""
    heading = unit(b.tilt if b.count > 1 else b.first.axis) ** 0.5
    ways = (a.centres - b.centre) * heading.conjugate()
    return np.asarray(ways / (abs(ways) + 1))


def _distances(a: Members, b: Members) -> np.ndarray:
    """[A, B] between their centres."""
    return np.asarray(abs(a.centres[:, None] - b.centres))


def _equidistance(a: Members, b: Members) -> float:
    distances = _distances(a, b).min(1)
    return log(0.06 + (distances.max() - distances.min()) / (distances.max() + 1)) if a.count > 1 else NAN


def _surrounding(a: Members, b: Members) -> float:
    ways = a.centres - b.centre
    return abs(mean(ways / (abs(ways) + 1))) if a.count > 1 else NAN


def _alignments(a: Members, b: Members) -> np.ndarray:
    """[A, B] cos(2 angle) between their axes."""
    return np.asarray((a.axes[:, None] * b.axes.conj()).real)


def _sidedness(a: Members, b: Members) -> float:
    return math.tanh(abs(np.sign(_bearings(a, b).imag).sum())) if a.count > 1 else NAN


def _handedness(a: Members, b: Members) -> float:
    """Which way one turns from `b` to `a`, about the figure that holds them or about the middle of the page."""
    pivot = (b.first.host or b.first).centre if a.first.host else 0
    return (unit(a.centre - pivot) * unit(b.centre - pivot).conjugate()).imag if abs(b.centre - pivot) > 2 else NAN


# fmt: off
COMPARISONS = [  # of two counts, either of which may be 0
    polar("difference in number", "fewer than", "more numerous than", FLAG, 3, lambda a, b: clipped(a - b)),
    Term("equality in number", "not as many as", "as many as", FLAG, 1.5, lambda a, b: a == b),
]
RELATIONS = [
    polar("sideways offset", "left of", "right of", 0.25, 3, lambda a, b: math.tanh((a.centre - b.centre).real / 20)),
    polar("upward offset", "below", "above", 0.25, 3, lambda a, b: math.tanh((a.centre - b.centre).imag / 20)),
    polar("bearing", "above or below", "beside", COSINE, 1, lambda a, b: (unit(a.centre - b.centre) ** 2).real),
    Term("distance", "near", "far from", RATIO, 1.5, lambda a, b: log(4 + abs(a.centre - b.centre))),
    Term("gap", "next to", "clear of", 0.25, 1.5, _gap),
    polar("containment", "outside the span of", "within the span of", 0.25, 1.5, _within),
    polar("separation", "mingled with", "parted by a line from", 0.2, 1, _separation),
    polar("size ratio", "smaller than", "larger than", RATIO, 3, lambda a, b: a.size - b.size),
    Term("size match", "as large as", "of another size than", RATIO, 1, lambda a, b: abs(a.size - b.size)),
    polar("spread ratio", "closer together than", "further apart than", 0.2, 1,
          lambda a, b: log(a.spread / b.spread) if min(a.count, b.count) > 1 else NAN),
    polar("elongation ratio", "more compact than", "more elongated than", RATIO, 0.5,
          lambda a, b: a.average("elongation") - b.average("elongation")),
    polar("corner difference", "less angular than", "more angular than", FLAG, 1.5,
          lambda a, b: clipped(a.average("corner_count") - b.average("corner_count"))),
    polar("count against corners", "fewer than the corners of", "more than the corners of", FLAG, 0.5,
          lambda a, b: clipped(a.count - b.first.corner_count) if a.count > 1 else NAN),
    Term("fill match", "filled like", "filled unlike", FLAG, 0.5,
         lambda a, b: abs(a.average("solid") - b.average("solid"))),
    Term("similarity", "shaped like", "shaped unlike", 0.2, 1.5, lambda a, b: shape_distance(a.first, b.first)),
    polar("parallelism", "perpendicular to", "parallel to", COSINE, 2, lambda a, b: (a.axis * b.axis.conjugate()).real),
    polar("aim", "behind", "in front of", COSINE, 1,
          lambda a, b: (unit(a.centre - b.centre) * b.first.direction.conjugate()).real),
    Term("alignment", "off the axis of", "on the axis of", 0.3, 1,
         lambda a, b: nearness(abs(_bearings(a, b).imag).min(), 0.08)),
    Term("abreastness", "not abreast of", "abreast of the middle of", 0.3, 0.5,
         lambda a, b: nearness(abs(_bearings(a, b).real).min(), 0.08)),
    polar("heading", "facing away from", "facing", COSINE, 1,
          lambda a, b: (unit(b.centre - a.centre) * a.first.direction.conjugate()).real),
    Term("sighting", "not lined up on", "lined up on", 0.3, 1,
         lambda a, b: nearness(abs(_bearings(b, a).imag).min(), 0.08)),
    Term("broadside", "not broadside to", "broadside to", 0.3, 0.5,
         lambda a, b: nearness(abs(_bearings(b, a).real).min(), 0.08)),
    polar("agreement", "pointing against", "pointing with", COSINE, 0.5,
          lambda a, b: (a.first.direction * b.first.direction.conjugate()).real),
    Term("closest distance", "somewhere close to", "nowhere close to", RATIO, 0.7,
         lambda a, b: log(4 + _distances(a, b).min()) if a.count + b.count > 2 else NAN),
    Term("furthest distance", "all close to", "not all close to", RATIO, 0.7,
         lambda a, b: log(4 + _distances(a, b).min(1).max()) if a.count > 1 else NAN),
    Term("equidistance", "equally far from", "unequally far from", 0.25, 1, _equidistance),
    Term("surrounding", "all around", "to one side of", 0.12, 1, _surrounding),
    Term("closest alignment", "nowhere parallel to", "somewhere parallel to", 0.3, 0.5,
         lambda a, b: nearness(1 - _alignments(a, b).max(), 0.03) / 2 if a.count + b.count > 2 else NAN),
    Term("furthest alignment", "nowhere perpendicular to", "somewhere perpendicular to", 0.3, 0.5,
         lambda a, b: nearness(1 + _alignments(a, b).min(), 0.03) / 2 if a.count + b.count > 2 else NAN),
    Term("sidedness", "evenly on both sides of", "more on one side of", 0.2, 1, _sidedness),
    polar("handedness", "clockwise from", "anticlockwise from", 0.3, 0.5, _handedness),
]
# fmt: on
