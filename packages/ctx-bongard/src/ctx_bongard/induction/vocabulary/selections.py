"""What a rule can be about: which things of a drawing, and which two selections are set against each other."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ctx_bongard.induction.perception.drawing import Drawing
from ctx_bongard.induction.perception.things import Thing
from ctx_bongard.induction.vocabulary import attributes as a
from ctx_bongard.induction.vocabulary.arrangements import ALIGNMENT, GRADATION, LAYOUT, PATTERN, SAMENESS
from ctx_bongard.induction.vocabulary.members import Members
from ctx_bongard.induction.vocabulary.terms import Term

Pick = Callable[[Drawing], Sequence[Thing]]
CLEARLY = 1.25  # one size is this much larger than another


class Selection(NamedTuple):
    """With `arrangements` it may pick any number of things, and without them at most one."""

    noun: str
    weight: float  # its prior odds against the other selections
    pick: Pick
    attributes: list[Term]
    arrangements: list[Term] | None = None


def every(kind: str, test: Callable[[Any], object] = lambda thing: True) -> Pick:
    """Those of `Drawing.<kind>` that pass the test."""
    return lambda drawing: [thing for thing in getattr(drawing, kind) if test(thing)]


def top(kind: str, key: Callable[[Any], float], among: int = 2) -> Pick:
    """The one with the highest key, if there are at least `among` to choose from."""
    return lambda drawing: [max(things, key=key)] if len(things := getattr(drawing, kind)) >= among else []


def largest(kind: str) -> Pick:
    return top(kind, lambda thing: thing.radius, among=1)


def smallest(kind: str) -> Pick:
    return top(kind, lambda thing: -thing.radius)


def _of_size(large: bool) -> Pick:
    def pick(drawing: Drawing) -> list[Thing]:
        radii = [figure.radius for figure in drawing.figures] or [1]
        middle = (max(radii) * min(radii)) ** 0.5 if max(radii) > CLEARLY**2 * min(radii) else 0
        return [figure for figure in drawing.figures if (figure.radius > middle) == large]

    return pick


def _odd_one(drawing: Drawing) -> list[Thing]:
    figures = drawing.figures
    return [figures[Members(figures).differences.sum(1).argmax()]] if len(figures) > 2 else []


def _remoteness(figure: Any) -> float:
    return float(sum(abs(other.centre - figure.centre) for other in figure.others))


GLANCE, REGION = a.FIGURE_AT_A_GLANCE, a.REGION_AT_A_GLANCE
SCATTER = [*LAYOUT, *PATTERN]
EVERY_WAY = [*SCATTER, *ALIGNMENT, *GRADATION, *SAMENESS]

# fmt: off
SELECTIONS = [
    Selection("drawing", 22, every("whole"), a.WHOLE),
    Selection("silhouette", 4, every("silhouettes"), a.SILHOUETTE),

    Selection("figure", 30, every("figures"), a.FIGURE, EVERY_WAY),
    Selection("only figure", 10, lambda d: d.figures if len(d.figures) == 1 else [], a.FIGURE),
    Selection("largest figure", 6, largest("figures"), a.FIGURE),
    Selection("smallest figure", 3, smallest("figures"), a.FIGURE),
    Selection("second largest figure", 0.7, lambda d: d.figures[1:2], GLANCE),
    Selection("top figure", 0.7, top("figures", lambda f: f.centre.imag), GLANCE),
    Selection("bottom figure", 0.7, top("figures", lambda f: -f.centre.imag), GLANCE),
    Selection("leftmost figure", 0.5, top("figures", lambda f: -f.centre.real), GLANCE),
    Selection("rightmost figure", 0.5, top("figures", lambda f: f.centre.real), GLANCE),
    Selection("innermost figure", 0.7, top("figures", lambda f: f.nesting - f.radius / 100), GLANCE),
    Selection("central figure", 0.7, top("figures", lambda f: -_remoteness(f), 3), GLANCE),
    Selection("loneliest figure", 0.5, top("figures", lambda f: f.gap, 3), GLANCE),
    Selection("odd one out", 0.7, _odd_one, GLANCE),
    Selection("solid figure", 4, every("figures", lambda f: f.solid), GLANCE, EVERY_WAY),
    Selection("outlined figure", 3, every("figures", lambda f: f.closed and not f.solid), GLANCE, EVERY_WAY),
    Selection("open figure", 1.5, every("figures", lambda f: not f.closed), GLANCE, EVERY_WAY),
    Selection("circle", 3, every("figures", lambda f: f.kind == "circle"), GLANCE, SCATTER + GRADATION),
    Selection("triangle", 3, every("figures", lambda f: f.kind == "triangle"), GLANCE, EVERY_WAY),
    Selection("quadrilateral", 2, every("figures", lambda f: f.kind == "quadrilateral"), GLANCE, EVERY_WAY),
    Selection("ellipse", 0.7, every("figures", lambda f: f.kind == "ellipse"), REGION, LAYOUT),
    Selection("solid circle", 0.5, every("figures", lambda f: f.kind == "circle" and f.solid), GLANCE, LAYOUT),
    Selection("outlined circle", 0.5, every("figures", lambda f: f.kind == "circle" and not f.solid), GLANCE, LAYOUT),
    Selection("inner figure", 2, every("figures", lambda f: f.host), GLANCE, EVERY_WAY),
    Selection("container", 1, every("figures", lambda f: f.contents), GLANCE, []),
    Selection("free figure", 1, every("figures", lambda f: not (f.host or f.contents)), GLANCE, LAYOUT),
    Selection("large figure", 1, _of_size(large=True), GLANCE, LAYOUT),
    Selection("small figure", 1.5, _of_size(large=False), GLANCE, EVERY_WAY),
    Selection("lesser figure", 1, lambda d: d.figures[1:], GLANCE, EVERY_WAY),

    Selection("hole", 3, every("holes"), REGION, EVERY_WAY),
    Selection("largest hole", 1.5, largest("holes"), a.SHAPE + a.PLACEMENT),
    Selection("smallest hole", 1, smallest("holes"), a.SHAPE + a.PLACEMENT),
    Selection("solid part", 1.5, every("blots"), REGION, LAYOUT),
    Selection("largest solid part", 1, largest("blots"), a.SHAPE + a.PLACEMENT),
    Selection("region", 1.5, every("regions"), REGION, LAYOUT + SAMENESS),
    Selection("round region", 0.7, every("regions", lambda r: r.kind == "circle"), a.POSITION + a.PLACEMENT, LAYOUT),
    Selection("triangular region", 0.7, every("regions", lambda r: r.kind == "triangle"), a.POSITION, []),
    Selection("four-sided region", 0.5, every("regions", lambda r: r.kind == "quadrilateral"), a.POSITION, []),
    Selection("dent", 1.5, every("dents"), a.DENT, LAYOUT + ALIGNMENT + GRADATION),
    Selection("largest dent", 1, largest("dents"), a.DENT),
    Selection("smallest dent", 0.3, smallest("dents"), a.DENT),
    Selection("empty space", 0.7, every("spaces"), a.BODY, []),
    Selection("largest empty space", 0.7, largest("spaces"), a.BODY + a.BALANCE + a.FORM + a.PLACEMENT),
    Selection("lobe", 0.7, every("lobes"), a.BODY, LAYOUT),

    Selection("line", 4, every("lines"), a.LINE, EVERY_WAY),
    Selection("longest line", 3, top("lines", lambda line: line.length, 1), a.LINE),
    Selection("shortest line", 0.5, top("lines", lambda line: -line.length), a.LINE),
    Selection("open line", 1.5, every("lines", lambda line: not line.closed), a.LINE, LAYOUT + ALIGNMENT),
    Selection("closed line", 0.7, every("lines", lambda line: line.closed), a.BODY, []),
    Selection("segment", 2, every("segments"), a.STRETCH, ALIGNMENT),
    Selection("longest segment", 0.7, largest("segments"), a.STRETCH + a.PLACEMENT),
    Selection("straight line", 2.5, every("segments", lambda s: s.straight), a.BODY, LAYOUT + ALIGNMENT + GRADATION),
    Selection("curve", 1.5, every("segments", lambda s: not s.straight), a.STRETCH, []),
    Selection("branch", 0.7, every("branches"), a.STRETCH, ALIGNMENT + GRADATION),
    Selection("line end", 2.5, every("ends"), a.END, SCATTER + ALIGNMENT),
    Selection("corner", 2.5, every("corners"), a.CORNER, SCATTER),
    Selection("inward corner", 0.7, every("corners", lambda c: c.turn < 0 and c.host.is_plain), a.CORNER, []),
    Selection("top end", 0.4, top("ends", lambda end: end.centre.imag), a.END),
    Selection("bottom end", 0.4, top("ends", lambda end: -end.centre.imag), a.END),
    Selection("sharpest corner", 0.7, top("corners", lambda corner: -corner.angles[0], 1), a.CORNER),
    Selection("junction", 2, every("junctions"), a.JUNCTION, LAYOUT),
    Selection("crossing", 1.2, every("junctions", lambda junction: len(junction.arms) > 3), a.PLACEMENT, []),
    Selection("fork", 1, every("junctions", lambda junction: len(junction.arms) == 3), a.PLACEMENT, []),
    Selection("point", 1.5, every("points"), [], SCATTER),
    Selection("cluster", 3, every("clusters"), a.CLUSTER, LAYOUT),
    Selection("huddle", 1.5, every("huddles"), a.CLUSTER, []),
    Selection("smallest cluster", 0.3, smallest("clusters"), a.CLUSTER),
    Selection("largest cluster", 0.7, largest("clusters"), a.CLUSTER),
]

PAIRS = [  # the two nouns, and the pair's prior odds against the selections
    ("solid figure", "outlined figure", 3), ("triangle", "circle", 2), ("circle", "quadrilateral", 0.7),
    ("triangle", "quadrilateral", 0.7), ("smallest figure", "largest figure", 3),
    ("lesser figure", "largest figure", 2), ("second largest figure", "largest figure", 0.5),
    ("smallest figure", "second largest figure", 0.5), ("small figure", "large figure", 1),
    ("inner figure", "free figure", 1), ("inner figure", "container", 1.5), ("free figure", "container", 0.5),
    ("outlined figure", "open figure", 1), ("solid figure", "open figure", 0.7), ("circle", "open figure", 0.5),
    ("open figure", "triangle", 0.3), ("circle", "lesser figure", 0.2),
    ("top figure", "bottom figure", 0.7), ("leftmost figure", "rightmost figure", 0.7),
    ("solid circle", "outlined circle", 0.3), ("solid circle", "triangle", 0.2), ("outlined circle", "triangle", 0.2),
    ("ellipse", "quadrilateral", 0.2), ("ellipse", "triangle", 0.2), ("odd one out", "figure", 0.5),
    ("largest hole", "largest figure", 0.7), ("largest dent", "largest figure", 0.5),
    ("solid part", "largest figure", 0.3), ("smallest hole", "largest hole", 0.5), ("solid part", "hole", 0.7),
    ("smallest hole", "largest dent", 0.3), ("hole", "figure", 0.3), ("round region", "triangular region", 0.3),
    ("shortest line", "longest line", 0.5), ("closed line", "open line", 0.3), ("solid part", "longest line", 0.3),
    ("smallest dent", "largest dent", 0.3), ("smallest cluster", "largest cluster", 0.3),
    ("straight line", "longest segment", 0.3), ("open line", "straight line", 0.3), ("line end", "largest figure", 0.3),
    ("hole", "longest line", 0.3), ("lesser figure", "longest line", 0.3), ("lesser figure", "corner", 0.3),
    ("quadrilateral", "lesser figure", 0.2), ("loneliest figure", "central figure", 0.2),
    ("top end", "bottom end", 0.2), ("straight line", "curve", 0.5), ("line end", "junction", 0.3),
    ("fork", "crossing", 0.2),
]
# fmt: on
