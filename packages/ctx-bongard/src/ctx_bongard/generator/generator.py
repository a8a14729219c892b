"""Endless seeded problems, in Bongard-LOGO's splits."""

from collections.abc import Callable, Sequence
from random import Random

from ctx_bongard.generator.abstract import AbstractProblems
from ctx_bongard.generator.basic import BasicProblems
from ctx_bongard.generator.free_form import free_form_problem
from ctx_bongard.generator.own_shapes import own_shapes
from ctx_bongard.generator.problem import DrawnProblem
from ctx_bongard.generator.scenes import as_scene, scene_problem
from ctx_bongard.generator.shapes import Shape
from ctx_core import CtxError
from ctx_core.errors import unknown_name

REDRAWN_SHARE = 0.2  # of scenes are abstract problems in a scene's pen
SPLITS = {  # the official number of problems, and the families that take turns
    "train": (9300, ("ff", "bd", "hd")),
    "val": (900, ("ff", "bd", "hd")),
    "test_ff": (600, ("ff",)),
    "test_bd": (480, ("bd",)),
    "test_hd_comb": (400, ("hd",)),
    "test_hd_novel": (320, ("hd",)),
}


def split_sizes(splits: Sequence[str] | None = None, problems: int | None = None) -> dict[str, int]:
    """How many problems to draw for each of `splits`. The defaults are all the splits, at their official sizes."""
    if problems is not None and problems < 1:
        raise CtxError(f"`problems` must be at least 1, not {problems}.")
    for split in splits or ():
        if split not in SPLITS:
            raise unknown_name("split", split, SPLITS)
    return {split: problems or official for split, (official, _) in SPLITS.items() if not splits or split in splits}


class ProblemGenerator:
    """A problem depends on the shapes, the seed, its split and its index alone, not on the order of asking."""

    def __init__(self, shapes: Sequence[Shape] | None = None, seed: int = 0) -> None:
        self.shapes = own_shapes() if shapes is None else shapes
        self.seed = seed
        self.abstract = AbstractProblems(self.shapes)
        self._families: dict[str, Callable[[str, Random], DrawnProblem]] = {
            "ff": free_form_problem,
            "bd": BasicProblems(self.shapes),
            "hd": self.abstract,
            "scene": self._scene,
        }

    def problem(self, split: str, index: int, family: str | None = None) -> DrawnProblem:
        """Problem `index` of a split. Naming a family chooses it, and is the only way to get a `scene`."""
        if split not in SPLITS:
            raise unknown_name("split", split, SPLITS)
        families = SPLITS[split][1]
        family = family or families[index % len(families)]
        if family not in (*families, "scene"):
            raise CtxError(f"The split {split} has no family {family!r}. Choose from: {', '.join(families)}, scene.")
        return self._families[family](split, Random(f"{self.seed}/{split}/{index}"))

    def _scene(self, split: str, rng: Random) -> DrawnProblem:
        if self.abstract.concepts.get(split) and rng.random() < REDRAWN_SHARE:
            return as_scene(self.abstract(split, rng), rng)
        return scene_problem(rng)
