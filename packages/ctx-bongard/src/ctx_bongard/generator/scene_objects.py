"""The simple objects that scenes are made of, as polylines within the unit circle."""

import math
from random import Random

import numpy as np

from ctx_bongard.generator.free_form import change_one_stroke, random_program
from ctx_bongard.generator.strokes import Points, rotation, trace

CLOSED_KINDS = (
    *("circle", "triangle", "quadrangle", "polygon", "concave", "star", "blob", "dented", "necked", "jagged"),
    *("sector", "crescent", "eight"),
)
OPEN_KINDS = (
    *("line", "angle", "arc", "curve", "wave", "corners", "spiral", "loop", "branches", "comb", "tangle"),
    "program",
)
MARKED_KINDS = ("hatched", "divided", "tailed")  # a closed outline with lines added
KINDS = CLOSED_KINDS + OPEN_KINDS + MARKED_KINDS
KIND_GROUPS = (  # opposite pairs, then the simplest three
    CLOSED_KINDS,
    OPEN_KINDS,
    ("circle", "blob", "dented", "necked", "crescent", "arc", "curve", "wave", "spiral", "loop", "eight"),  # curved
    ("triangle", "quadrangle", "polygon", "concave", "star", "line", "angle", "corners", "branches", "comb"),
    ("circle", "triangle", "quadrangle", "polygon", "blob"),  # convex
    ("concave", "star", "dented", "necked", "crescent"),
    ("loop", "eight", "branches", "comb", "tangle", "divided", "tailed"),  # lines meet or cross
    ("blob", "dented", "concave", "angle", "curve", "corners", "spiral"),
    ("circle", "triangle", "quadrangle"),
)

TURN = np.linspace(0, 2 * math.pi, 49)
SPAN = np.linspace(-1, 1, 41)


def scene_object(kind: str, rng: Random) -> Points:
    """A random object of a kind, centred on 0 and reaching 1 from it."""
    points = (_closed if kind in CLOSED_KINDS else _open if kind in OPEN_KINDS else _marked)(kind, rng)
    points = points - complex(points.real.max() + points.real.min(), points.imag.max() + points.imag.min()) / 2
    return np.asarray((points if rng.random() < 0.5 else points.conj()) / np.abs(points).max())


def _polygon(radii: list[float], rng: Random) -> Points:
    jitter, count = rng.choice((0, 0.25)), len(radii)
    corners = [r * rotation(360 * (i + 0.5 + rng.uniform(-jitter, jitter)) / count) for i, r in enumerate(radii)]
    return np.array([*corners, corners[0]])


def _closed(kind: str, rng: Random) -> Points:
    def ripple(waves: int, low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high) * np.cos(waves * TURN + rng.uniform(0, 2 * math.pi))

    match kind:
        case "triangle" | "quadrangle" | "polygon":
            return _polygon([1.0] * {"triangle": 3, "quadrangle": 4}.get(kind, rng.randint(5, 7)), rng)
        case "concave":
            return _polygon([rng.uniform(-0.2, 0.15), *[rng.uniform(0.7, 1) for _ in range(rng.randint(3, 7))]], rng)
        case "star":
            return _polygon([1, rng.uniform(0.25, 0.5)] * rng.randint(3, 6), rng)
        case "sector":
            rim = np.exp(1j * SPAN * rng.uniform(0.5, 2.6))
            return np.concatenate([rim, [0] * rng.randint(0, 1), rim[:1]])
        case "crescent":
            rim = np.exp(1j * SPAN * rng.uniform(1.2, 2.2))
            inner = rim[0].real + (rim.real - rim[0].real) * rng.uniform(0.3, 0.7) + 1j * rim.imag * (1 + SPAN**2) / 2
            return np.concatenate([rim, inner[::-1]])
        case "eight":
            return np.asarray(np.cos(TURN) + 1j * np.sin(TURN) * (np.cos(TURN) + rng.uniform(0, 0.4)))
        case "blob":
            radius = 1 + ripple(2, 0.03, 0.1) + ripple(3, 0.03, 0.07)
        case "dented":
            radius = 1 + ripple(2, 0, 0.25) + ripple(rng.randint(3, 5), 0.2, 0.4)
        case "necked":
            radius = 1 + ripple(2, 0.6, 0.8) + ripple(1, 0, 0.15)
        case "jagged":
            radius = 1 + ripple(2, 0, 0.2) + rng.uniform(0.08, 0.15) * np.cos(rng.choice((12, 16, 24)) * TURN)
        case _:
            radius = np.ones_like(TURN)
    return np.asarray(radius * np.exp(1j * TURN))


def _open(kind: str, rng: Random) -> Points:
    match kind:
        case "angle":
            points = np.array([1, 0, rng.uniform(0.5, 1) * rotation(rng.uniform(25, 145))])
        case "comb":
            teeth = np.linspace(-1, 1, rng.randint(3, 6))
            points = (teeth[:, None] + rng.uniform(0.4, 1) * np.array([0, 1j, rng.choice((0, -1j)), 0])).ravel()
        case "tangle":
            points = _polygon([rng.uniform(0.6, 1) for _ in range(5)], rng)[[0, 2, 4, 1, 3][: rng.randint(4, 5)]]
        case "program":
            points = trace(change_one_stroke(random_program(rng.randint(3, 7), rng), rng))
        case "arc":
            points = 1j * np.exp(1j * SPAN * rng.uniform(0.7, 2.6))
        case "curve":
            bends = sum(rng.uniform(0.5, 1.3) * np.sin(waves * SPAN + rng.uniform(0, 6.3)) for waves in (2, 4))
            points = np.cumsum(np.exp(1j * bends))
        case "wave":
            points = SPAN + 1j * rng.uniform(0.1, 0.3) * np.sin(rng.uniform(7, 16) * SPAN)
        case "corners":
            turns = [rng.choice((-1, 1)) * rng.uniform(0.9, 2.5) for _ in range(rng.randint(2, 5))]
            points = np.cumsum([0, *[rng.uniform(0.5, 1) * step for step in np.exp(1j * np.cumsum(turns))]])
        case "spiral":
            points = (SPAN + 1.2) * np.exp(1j * SPAN * rng.uniform(4.5, 8))
        case "loop":
            points = SPAN + rng.uniform(0.5, 0.8) * 1j * np.exp(1j * SPAN * rng.uniform(3, 6))
        case "branches":
            tips = _polygon([rng.uniform(0.5, 1) for _ in range(rng.randint(3, 5))], rng)[:-1]
            points = np.stack([tips, 0 * tips], axis=1).ravel()
        case _:
            points = np.array([-1, 1])
    return np.asarray(points, dtype=np.complex128)


def _marked(kind: str, rng: Random) -> Points:
    """One polyline: the outline, retraced as far as each added line's start."""
    outline = _closed(rng.choice(("circle", "triangle", "quadrangle", "blob")), rng)
    rim = np.interp(np.linspace(0, len(outline) - 1, 49), np.arange(len(outline)), outline)
    if kind == "tailed":
        tail = _open(rng.choice(("line", "arc", "wave")), rng)
        tail = (tail - tail[0]) / (tail[-1] - tail[0])
        return np.concatenate([rim, rim[0] * (1 + rng.uniform(0.7, 1.6) * tail)])
    starts = range(4, 22, rng.choice((2, 3))) if kind == "hatched" else rng.sample(range(48), rng.randint(1, 3))
    path = [[point] for point in rim]
    for start in starts:
        path[start] += [rim[48 - start if kind == "hatched" else (start + rng.randint(18, 30)) % 48], rim[start]]
    return np.concatenate(path)
