"""What the generator knows about a picture, as targets for an encoder's side tasks."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ctx_bongard.generator.abstract import NOVEL_ATTRIBUTE
from ctx_bongard.generator.canvas import Figure
from ctx_bongard.generator.problem import Picture
from ctx_bongard.generator.scene_traits import TRAITS
from ctx_bongard.generator.shapes import Shape
from ctx_bongard.generator.strokes import Program, Style

TURN_BINS = 12
STROKE_COUNTS = 2 * len(Style) + TURN_BINS + 4


class Facts:
    """Targets by name. Each is a vector, and is all NaN for a picture it does not apply to.

    - `shapes`: a distribution over the library, shared equally by the picture's shapes.
    - `attributes`: 1 or 0 for a lone shape. The novel attribute is left out, since it is held out for testing.
    - `strokes`: for free-form pictures, counts of strokes by kind and style, of turns by angle, and of joins by kind.
    - `kinds` and `layout`: a scene's traits, each from 0 to 1.
    """

    def __init__(self, shapes: Sequence[Shape]) -> None:
        names = sorted({name for shape in shapes for name in shape.attributes} - {NOVEL_ATTRIBUTE})
        self.attributes = np.array([[shape.attributes.get(name, np.nan) for name in names] for shape in shapes], "f4")
        self.widths = {"shapes": len(shapes), "attributes": len(names), "strokes": STROKE_COUNTS, **TRAITS}

    def __call__(self, pictures: Sequence[Picture]) -> NDArray[np.float32]:
        """The targets side by side, [len(pictures), sum of widths]."""
        facts = {name: np.full((len(pictures), width), np.nan, np.float32) for name, width in self.widths.items()}
        for row, picture in enumerate(pictures):
            if picture.shapes:
                facts["shapes"][row] = 0
                facts["shapes"][row, list(picture.shapes)] = 1 / len(picture.shapes)
                if len(picture.shapes) == 1:
                    facts["attributes"][row] = self.attributes[picture.shapes[0]]
            elif programs := [mark.program for mark in picture.marks if isinstance(mark, Figure)]:
                facts["strokes"][row] = sum(map(stroke_counts, programs))
            if picture.traits:
                facts["kinds"][row], facts["layout"][row] = np.split(np.array(picture.traits), [TRAITS["kinds"]])
        return np.concatenate(list(facts.values()), axis=1)


@lru_cache(maxsize=64)
def stroke_counts(program: Program) -> NDArray[np.float32]:
    counts = np.zeros(STROKE_COUNTS, np.float32)
    turns, joins = 2 * len(Style), 2 * len(Style) + TURN_BINS
    for index, stroke in enumerate(program):
        counts[2 * stroke.style + bool(stroke.sweep)] += 1
        if index:
            counts[turns + round(stroke.turn / 360 * TURN_BINS) % TURN_BINS] += 1
            counts[joins + 2 * bool(program[index - 1].sweep) + bool(stroke.sweep)] += 1
    return counts
