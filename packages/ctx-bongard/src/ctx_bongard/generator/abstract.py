"""Abstract problems: the concept is one attribute or a pair, shown by seven different shapes."""

from collections.abc import Sequence
from itertools import combinations
from random import Random

from ctx_bongard.generator.problem import SIDE, DrawnProblem, Picture, pose
from ctx_bongard.generator.shapes import Shape
from ctx_bongard.generator.strokes import Style
from ctx_core import CtxError

SCALES = (150.0, 320.0)
MIN_SHAPES = 10
NOVEL_ATTRIBUTE = "has_eight_straight_lines"
HELD_OUT_PAIRS = {"test_hd_comb": 20, "val": 15}
OFFICIAL_TEST_PAIR = ("balanced_two", "exist_regular")  # The only one of the official twenty that we know.
LOOKALIKE_STAMPS = {
    "exist_triangle": {Style.TRIANGLE},
    "exist_quadrangle": {Style.SQUARE},
    "exist_regular": {Style.TRIANGLE, Style.SQUARE, Style.CIRCLE},
}

Concept = tuple[str, ...]


class AbstractProblems:
    """Each concept belongs to one split, whatever the seed. Those with the novel attribute form `test_hd_novel`."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.shapes = shapes
        self.attributes = sorted({name for shape in shapes for name in shape.attributes})
        having = {
            (name, value): {index for index, shape in enumerate(shapes) if shape.attributes.get(name) is value}
            for name in self.attributes
            for value in (True, False)
        }
        pools: dict[Concept, list[set[int]]] = {(a,): [having[a, True], having[a, False]] for a in self.attributes}
        for a, b in combinations(self.attributes, 2):
            pools[a, b] = [having[a, x] & having[b, y] for x, y in ((True, True), (True, False), (False, True))]
        self.pools = {
            concept: [sorted(pool) for pool in sides]
            for concept, sides in pools.items()
            if min(map(len, sides)) >= MIN_SHAPES
        }
        self.concepts = _divide(list(self.pools))

    def __call__(self, split: str, rng: Random) -> DrawnProblem:
        if not self.concepts[split]:
            raise CtxError(
                f"The shapes give no abstract concept for the split {split}. A concept needs {MIN_SHAPES} shapes with "
                f"it and {MIN_SHAPES} without; the novel one is {NOVEL_ATTRIBUTE}. Add more to `shapes`."
            )
        concept = rng.choice(self.concepts[split])
        having, *lacking = self.pools[concept]
        negatives = [index for pool in lacking for index in rng.sample(pool, -(-SIDE // len(lacking)))]
        styles = [style for style in Style if not any(style in LOOKALIKE_STAMPS.get(name, ()) for name in concept)]

        def pictures(pool: list[int]) -> tuple[Picture, ...]:
            return tuple(
                Picture(pose([self.shapes[index].styled(rng, styles)], SCALES, rng, scale_ornaments=True), (index,))
                for index in rng.sample(pool, SIDE)
            )

        return DrawnProblem("hd", "-".join(concept), pictures(having), pictures(negatives))


def _divide(concepts: list[Concept]) -> dict[str, list[Concept]]:
    splits = {"test_hd_novel": [concept for concept in concepts if NOVEL_ATTRIBUTE in concept]}
    seen = [concept for concept in concepts if NOVEL_ATTRIBUTE not in concept]
    singles: list[Concept] = [concept for concept in seen if len(concept) == 1]
    pairs: list[Concept] = [concept for concept in seen if len(concept) == 2]
    pairs.sort(key=lambda pair: (pair != OFFICIAL_TEST_PAIR, Random("-".join(pair)).random()))
    most = len(pairs) // 4
    for split, wanted in HELD_OUT_PAIRS.items():
        count = min(wanted, most)
        splits[split], pairs = pairs[:count], pairs[count:]
    splits["train"] = singles + pairs
    return splits
