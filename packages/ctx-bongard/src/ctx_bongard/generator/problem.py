"""A generated problem before it is inked, and how its figures are posed."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from ctx_bongard.generator.canvas import STAMPS, Figure, Mark
from ctx_bongard.generator.strokes import Program, rotation, trace

SIDE = 7  # pictures on each side: six supports and a query
BOUND = 360.0
START_RANGE = 250.0  # This and the gap put figures as far out, and as seldom touching, as in the official pictures.
START_GAP = 400.0
ORNAMENT_SCALE = 180.0


@dataclass(frozen=True)
class Picture:
    """Marks, and what is known of them: their indices in the shape library, and a scene's traits."""

    marks: tuple[Mark, ...]
    shapes: tuple[int, ...] = ()
    traits: tuple[float, ...] = ()


@dataclass(frozen=True)
class DrawnProblem:
    """Seven pictures that show a concept and seven that do not. The family is `ff`, `bd`, `hd` or `scene`."""

    family: str
    concept: str
    positives: tuple[Picture, ...]
    negatives: tuple[Picture, ...]

    def exact(self, picture: Picture) -> bool:
        """Whether the picture alone shows that the concept is one exact drawing.

        One without stamps never does: it could be any other drawing, and its concept could be anything.
        """
        if self.family != "ff" and len(picture.shapes) != 2:
            return False
        return any(
            stroke.style in STAMPS for mark in picture.marks if isinstance(mark, Figure) for stroke in mark.program
        )


def pose(
    programs: Sequence[Program], scales: tuple[float, float], rng: Random, scale_ornaments: bool = False
) -> tuple[Figure, ...]:
    """Give each program a random start, heading and scale that keep it on the canvas and away from the other."""
    figures: list[Figure] = []
    misses = 0
    while len(figures) < len(programs):
        program = programs[len(figures)]
        start = complex(rng.uniform(-START_RANGE, START_RANGE), rng.uniform(-START_RANGE, START_RANGE))
        if any(abs(start - other.start) < START_GAP for other in figures):
            if rng.random() < 0.05:  # No start is far enough from one near the centre, so begin again now and then.
                figures.clear()
            continue
        scale = rng.uniform(*scales) * 0.9 ** (misses // 100)  # One that never fits shrinks until it does.
        heading = scale * rotation(rng.uniform(0, 360))
        if np.abs((start + heading * trace(program)).view(np.float64)).max() > BOUND:
            misses += 1
            continue
        figures.append(Figure(program, start, heading, scale / ORNAMENT_SCALE if scale_ornaments else 1.0))
    return tuple(figures)
