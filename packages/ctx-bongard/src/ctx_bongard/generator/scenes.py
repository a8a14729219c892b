"""Scenes: a few plain objects whose concept is their size, count, position, fill, kind or arrangement.

Bongard-LOGO teaches an encoder to ignore most of these, so they are mixed into training for transfer to other drawings.
"""

import math
from random import Random

import numpy as np

from ctx_bongard.generator.canvas import Figure, Outline
from ctx_bongard.generator.problem import BOUND, SIDE, DrawnProblem, Picture
from ctx_bongard.generator.scene_objects import CLOSED_KINDS, KIND_GROUPS, KINDS, scene_object
from ctx_bongard.generator.scene_traits import scene_traits
from ctx_bongard.generator.strokes import Points, rotation, trace

FACTORS = {  # how many values each has
    "count": 7,  # one to five objects, several, many
    "size": 2,  # small, large
    "fill": 3,  # outlined, filled, some of each
    "kind": len(KINDS),
    "group": len(KIND_GROUPS) - 1,
    "stretch": 2,  # compact, elongated
    "tilt": 4,  # of elongated objects, in steps of 45 degrees
    "place": 5,  # right, top, left, bottom, centre
    "layout": 8,  # scattered, a row, a column, a slanted line, a tight cluster, nested, overlapping, a ring
    "alike": 2,  # objects of different kinds, or of one
    "even": 2,  # objects of different sizes, or of one
}
CONCEPTS = (*FACTORS, "count", "kind", "kind", "group", "group", "layout")
COUNT_WEIGHTS = (12, 6, 4, 2, 1, 1, 0.5)
PENS = (6.0, 6.0, 9.5, 9.5, 12.0, 15.0)

Factors = dict[str, int]


def scene_problem(rng: Random) -> DrawnProblem:
    """The sides differ in one factor. A few others are the same throughout, and the rest vary freely."""
    concept = rng.choice(CONCEPTS)
    values = rng.sample(range(FACTORS[concept]), 2)
    if concept == "group":
        values[1] = values[0] ^ 1  # Groups come in opposite pairs.
    fixed = {name: rng.randrange(FACTORS[name]) for name in ("size", "fill", "stretch") if rng.random() < 0.2}
    if rng.random() < 0.6:
        fixed["count"] = rng.choices(range(FACTORS["count"]), COUNT_WEIGHTS)[0]
    if concept not in ("kind", "group") and rng.random() < 0.4:
        fixed["group"] = len(KIND_GROUPS) - 1
    needs: dict[str, Factors] = {
        "fill": {"group": rng.choice((0, 4, 8))} | ({"count": rng.randint(1, 4)} if 2 in values else {}),
        "stretch": {"group": rng.choice((0, 4, 8))},
        "tilt": {"stretch": 1},
        "place": {"size": 0, "count": rng.choice((0, 0, 1, 2))},
        "size": {"count": rng.choice((0, 0, 1))},
        "layout": {"count": rng.randint(2, 4)},
        "alike": {"count": rng.randint(1, 3)},
        "even": {"count": rng.randint(1, 3)},
    }
    fixed |= needs.get(concept, {})
    pen = rng.choice(PENS)
    positives, negatives = (tuple(scene(fixed | {concept: value}, pen, rng) for _ in range(SIDE)) for value in values)
    return DrawnProblem("scene", f"{concept}{values[0]}-{concept}{values[1]}", positives, negatives)


def scene(factors: Factors, pen: float, rng: Random) -> Picture:
    """A scene with the given factors, and the others at random."""
    chosen = {
        "count": rng.choices(range(FACTORS["count"]), COUNT_WEIGHTS)[0],
        "fill": rng.choice((0, 0, 0, 0, 1, 2)),
        "stretch": rng.choice((0, 0, 0, 1)),
        "layout": 0 if {"size", "place", "even"} & factors.keys() else rng.choice((0, 0, 0, 0, 0, 5, 5, 6)),
    } | factors
    count = {5: rng.randint(6, 9), 6: rng.randint(11, 20)}.get(chosen["count"], chosen["count"] + 1)
    nested = chosen["layout"] == 5 and count > 1
    kinds = _kinds(chosen, count, rng)
    radii = _radii(chosen, count, rng)
    inside = rng.randint(1, min(count - 1, 3)) if nested else 0
    if nested:  # The first object holds some of the others.
        radii = [rng.uniform(200, 260), *[rng.uniform(30, 100 / inside**0.7) for _ in range(count - 1)]]
        kinds[0] = kinds[0] if kinds[0] in ("circle", "quadrangle", "polygon", "blob") else "blob"
        centre = complex(rng.uniform(-90, 90), rng.uniform(-90, 90))
        ring = [centre + (inside > 1) * 75 * rotation(360 * i / inside) for i in range(inside)]
        centres = _scatter(radii, [centre, *ring], 0, BOUND, rng)
    else:
        centres = _centres(chosen, radii, rng)
    fills = [chosen["fill"] == 1 or (chosen["fill"] == 2 and i % 2 == 1) for i in range(count)]
    marks = []
    for i, (kind, radius, centre, filled) in enumerate(zip(kinds, radii, centres, fills, strict=True)):
        holder = nested and i == 0
        points = _posed(scene_object(kind, rng), {"stretch": 0} if holder else chosen, rng)
        marks.append(Outline(centre + radius * points, pen, filled and kind in CLOSED_KINDS and not holder))
    return Picture(tuple(marks), traits=scene_traits(marks, kinds, inside, chosen["layout"] == 6 and count > 1))


def as_scene(problem: DrawnProblem, rng: Random) -> DrawnProblem:
    """An abstract problem redrawn in a plain pen, at the sizes of a scene's objects, with some shapes filled."""
    pen, filled_share = rng.choice(PENS), rng.choice((0, 0, 0.3))

    def redrawn(picture: Picture) -> Picture:
        (figure,) = picture.marks
        assert isinstance(figure, Figure)
        points = figure.heading * trace(figure.program)
        filled = abs(points[-1]) < 5 and rng.random() < filled_share
        points -= points.mean()
        radius = rng.uniform(90, 320)
        mark = Outline(_scatter([radius], [], 0, BOUND, rng)[0] + radius * points / np.abs(points).max(), pen, filled)
        return Picture((mark,), picture.shapes, scene_traits([mark], []))

    return DrawnProblem(
        "scene", problem.concept, *(tuple(map(redrawn, side)) for side in (problem.positives, problem.negatives))
    )


def _kinds(factors: Factors, count: int, rng: Random) -> list[str]:
    pool = KIND_GROUPS[factors["group"]] if "group" in factors else KINDS
    if "kind" in factors:  # All are of that kind, or just one among others.
        others = [KINDS[factors["kind"]]] if rng.random() < 0.6 else ["dented", "concave", "curve"]
        return [*rng.choices(others, k=count - 1), KINDS[factors["kind"]]]
    if factors.get("alike", rng.random() < 0.3):
        return [rng.choice(pool)] * count
    return [*rng.sample(pool, 2), *rng.choices(pool, k=count)][:count]


def _radii(factors: Factors, count: int, rng: Random) -> list[float]:
    crowded = factors["layout"] in (1, 2, 3, 4, 7)
    largest = 270 / count if crowded else 320 / count**0.75
    smallest = min(30.0, 0.4 * largest)
    middle = math.sqrt(smallest * largest)
    low, high = {0: (smallest, 0.8 * middle), 1: (1.4 * middle, largest)}.get(
        factors.get("size", -1), (smallest, largest)
    )
    if "even" in factors and not factors["even"]:
        return [largest, *[rng.uniform(0.25, 0.5) * largest for _ in range(count - 1)]]
    radii = [rng.uniform(low, high) for _ in range(count)]
    return radii[:1] * count if factors.get("even", rng.random() < 0.4) else radii


def _centres(factors: Factors, radii: list[float], rng: Random) -> list[complex]:
    layout, largest = factors["layout"], max(radii)
    if layout in (1, 2, 3):
        direction = rotation({1: 0, 2: 90}.get(layout, rng.choice((-1, 1)) * rng.uniform(25, 65)))
        half = rng.uniform(0.85, 1) * (BOUND - largest)
        offset = 1j * rng.uniform(-1, 1) * (30 if layout == 3 else 200)
        return [direction * (step + offset) for step in np.linspace(-half, half, len(radii))]
    if layout == 6 and len(radii) > 1:
        offset = (max(radii[:2]) + rng.uniform(-0.5, 0.1) * min(radii[:2])) / 2 * rotation(rng.uniform(0, 360))
        return _scatter(radii, [offset, -offset], 0, BOUND, rng)
    if layout == 7:
        first = rng.uniform(0.6, 1) * (BOUND - largest) * rotation(rng.uniform(0, 360))
        return [first * rotation(360 * i / len(radii)) for i in range(len(radii))]
    if layout == 4:
        return _scatter(radii, [], complex(rng.uniform(-150, 150), rng.uniform(-150, 150)), 1.5 * largest, rng)
    if "place" in factors:
        return _scatter(radii, [], 230 * 1j ** factors["place"] if factors["place"] < 4 else 0, 70, rng)
    return _scatter(radii, [], 0, BOUND, rng)


def _scatter(radii: list[float], placed: list[complex], middle: complex, spread: float, rng: Random) -> list[complex]:
    """Centres for the objects not yet placed: near `middle`, on the canvas, and apart wherever there is room."""
    centres = list(placed)
    for radius in radii[len(placed) :]:
        limit = BOUND - radius
        for attempt in range(30):
            span = min(spread * (1 + attempt / 15), limit)
            x, y = (min(limit, max(-limit, at + rng.uniform(-span, span))) for at in (middle.real, middle.imag))
            if all(abs(complex(x, y) - other) > radius + r + 25 for other, r in zip(centres, radii, strict=False)):
                break
        centres.append(complex(x, y))
    return centres


def _posed(points: Points, factors: Factors, rng: Random) -> Points:
    squash = rng.uniform(0.2, 0.45) if factors["stretch"] else rng.choice((1, 1, rng.uniform(0.7, 1)))
    tilt = rng.choice((rng.uniform(0, 360), rng.randrange(0, 360, 90)))
    if "tilt" in factors:
        tilt = 45 * factors["tilt"] + rng.uniform(-10, 10) + rng.choice((0, 180))
    return np.asarray((points.real + 1j * squash * points.imag) * rotation(tilt))
