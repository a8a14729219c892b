"""Basic problems: the concept is one shape or a pair, whatever their strokes' styles."""

from collections.abc import Sequence
from random import Random

from ctx_bongard.generator.problem import SIDE, DrawnProblem, Picture, pose
from ctx_bongard.generator.shapes import Shape
from ctx_core import CtxError

SCALES = (150.0, 260.0)
SINGLE_SHARE = 1 / 6  # Of the official training problems, about one in six is about a single shape.
PAIR_SPLITS = ("test_bd", "val", *["train"] * 6)


class BasicProblems:
    """Each pair of shapes belongs to one split, whatever the seed. Single shapes are for training."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.shapes = shapes
        groups: dict[str, list[int]] = {}
        for index, shape in enumerate(shapes):
            groups.setdefault(shape.group, []).append(index)
        self.groups = {name: members for name, members in groups.items() if len(members) > 2}
        self.candidates = [index for members in self.groups.values() for index in members]
        if len({shapes[index].name for index in self.candidates}) < 20:
            raise CtxError("Basic problems need 20 shapes in super classes of three or more. Add more to `shapes`.")

    def split_of(self, pair: Sequence[int]) -> str:
        names = "\t".join(sorted(self.shapes[index].name for index in pair))
        return PAIR_SPLITS[Random(names).randrange(len(PAIR_SPLITS))]

    def __call__(self, split: str, rng: Random) -> DrawnProblem:
        concept = rng.sample(self.candidates, 1 if split == "train" and rng.random() < SINGLE_SHARE else 2)
        while len(concept) == 2 and self.split_of(concept) != split:
            concept = rng.sample(self.candidates, 2)
        return DrawnProblem(
            "bd",
            "-".join(self.shapes[index].name for index in concept),
            tuple(self._picture(concept, rng) for _ in range(SIDE)),
            tuple(self._picture(self._swap_one(concept, rng), rng) for _ in range(SIDE)),
        )

    def _swap_one(self, concept: list[int], rng: Random) -> list[int]:
        swapped = list(concept)
        which = rng.randrange(len(concept))
        siblings = self.groups[self.shapes[concept[which]].group]
        swapped[which] = rng.choice([index for index in siblings if index not in concept])
        return swapped

    def _picture(self, indices: list[int], rng: Random) -> Picture:
        return Picture(pose([self.shapes[index].styled(rng) for index in indices], SCALES, rng), tuple(indices))
