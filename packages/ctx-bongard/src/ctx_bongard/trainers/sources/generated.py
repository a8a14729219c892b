"""Endless fresh problems from the generator."""

import itertools
from functools import partial
from random import Random

import cv2
import torch
from PIL import Image
from torch import Tensor

from ctx_bongard.generator.canvas import OFFICIAL_SIZE, Pixels, render
from ctx_bongard.generator.facts import Facts
from ctx_bongard.generator.generator import SPLITS, ProblemGenerator, split_sizes
from ctx_bongard.generator.problem import SIDE, DrawnProblem, Picture
from ctx_bongard.generator.shapes import read_shapes
from ctx_bongard.trainers.settings import EncoderSettings
from ctx_bongard.trainers.sources.base import LiveSource
from ctx_bongard.trainers.sources.workers import prepared
from ctx_core import Backbone, Embedded, ImageRef, Runtime, progress
from ctx_core.datasets import problems_from
from ctx_core.features import CachedBackbone

FAMILIES = ("ff", "bd", "hd", "ff", "hd")  # Basic problems are learned soonest, so they get fewer turns.
SCAN_SIZES = (96, 112, 128, 160, 256)
SCAN_THRESHOLDS = (None, None, 140, 170)
TEST_SEED = 2**31 + 1  # No run trains with it, and all runs share their test problems.


class GeneratedSource(LiveSource):
    def __init__(self, backbone: Backbone, settings: EncoderSettings, runtime: Runtime) -> None:
        super().__init__(backbone, settings, runtime)
        self.generator = ProblemGenerator(read_shapes(settings.shapes) if settings.shapes else None, settings.seed)
        self.tests = ProblemGenerator(self.generator.shapes, TEST_SEED)
        self.known = Facts(self.generator.shapes)
        self.facts = self.known.widths
        self.size = min(backbone.size or OFFICIAL_SIZE, OFFICIAL_SIZE)
        self.test_sizes = split_sizes([split for split in SPLITS if split.startswith("test")], settings.test_problems)
        for split in self.test_sizes:  # Shapes that cannot fill a split are refused now, not after training.
            self.tests.problem(split, 0)

    def batch(self, step: int) -> tuple[Tensor, ...]:
        count, share = self.settings.batch_size, self.settings.scenes
        problems = []
        for index in range(step * count, (step + 1) * count):
            scenes_so_far = int(index * share)
            is_scene = int((index + 1) * share) > scenes_so_far
            family = "scene" if is_scene else FAMILIES[(index - scenes_so_far) % len(FAMILIES)]
            problems.append(self.generator.problem("train", index, family))
        rng = Random(f"{self.settings.seed}/{step}")
        facts = self.known([picture for problem in problems for picture in problem.positives + problem.negatives])
        return (
            self._inputs(problems, rng),
            torch.tensor([[[*map(p.exact, side)] for side in (p.positives, p.negatives)] for p in problems]),
            torch.from_numpy(facts).view(count, 2, SIDE, -1),
        )

    def validation_inputs(self, count: int) -> Tensor:
        return self._inputs([self.tests.problem("val", index) for index in range(count)])

    def held_out(self, trained: Backbone | None) -> Embedded:
        wanted = [(split, index) for split, count in self.test_sizes.items() for index in range(count)]
        chunk = max(1, self.backbone.batch_size // 8)
        encoder, features = CachedBackbone(trained or self.backbone, self.runtime), []
        with progress.track("Drawing and encoding the test problems", len(wanted)) as advance:
            for inputs in prepared(partial(self._tests, wanted, chunk), range(0, len(wanted), chunk), self.workers):
                features.append(encoder.forward(inputs.flatten(0, 2)))
                advance(len(inputs))
        numbers = itertools.count()

        def side() -> list[ImageRef]:
            return [ImageRef(f"generated:{next(numbers)}") for _ in range(SIDE)]

        listed = problems_from((split, f"{split} {index}", side(), side()) for split, index in wanted)
        details = {"dataset": "generated", "shapes": str(self.settings.shapes or "built in")}
        digests = [image.path.encode() for image in listed.images]
        return Embedded(listed.images, listed.layout, [], details, features=torch.cat(features), digests=digests)

    def _tests(self, wanted: list[tuple[str, int]], chunk: int, first: int) -> Tensor:
        return self._inputs([self.tests.problem(*which) for which in wanted[first : first + chunk]])

    def _inputs(self, problems: list[DrawnProblem], rng: Random | None = None) -> Tensor:
        """[len(problems), 2, 7, ...]. With `rng` they are training views."""
        inputs = []
        for problem in problems:
            scan = (rng.choice(SCAN_SIZES), rng.choice(SCAN_THRESHOLDS)) if rng and problem.family == "scene" else None
            for picture in problem.positives + problem.negatives:
                image = Image.fromarray(_scanned(picture, *scan) if scan else render(picture.marks, self.size))
                image = image if self.backbone.grey else image.convert("RGB")
                if rng and self.settings.augment != "none" and not scan:
                    inputs.append(self.backbone.augment(image, rng))
                else:
                    inputs.append(self.backbone.preprocess(image))
        return torch.stack(inputs).unflatten(0, (len(problems), 2, SIDE))


def _scanned(picture: Picture, size: int, threshold: int | None) -> Pixels:
    """A scene as a scanner might give it: small, and perhaps with no greys."""
    page = render(picture.marks, size)
    return cv2.threshold(page, threshold, 255, cv2.THRESH_BINARY)[1] if threshold else page
