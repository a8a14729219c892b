"""`solve`: the rule of one Bongard problem, in words."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ctx_bongard.induction.geometry import GeometricChannel
from ctx_bongard.induction.panels import read_sides
from ctx_bongard.induction.perception.drawing import Drawing
from ctx_bongard.induction.perception.page import ink_of, is_drawing, on_picture
from ctx_bongard.induction.rules.classifier import Rules
from ctx_bongard.induction.rules.explanation import Rule
from ctx_core import Backbone, BaseClassifier, Classes, CtxError, Dataset, Embedded, ImageRef, Runtime
from ctx_core.datasets import Data, as_dataset
from ctx_core.features import with_features
from ctx_core.images import Skipped, UnreadableImage, load_image
from ctx_core.resolve import load_classifiers

SIDES = ("left", "right")
RIVALS = 3
MOST_FOLDS = 36
LOOKED_AT = 12  # panels that decide whether a problem is drawn


class Answer(NamedTuple):
    """The side that a query belongs to, `left` or `right`, and the probability of that."""

    image: ImageRef
    side: str
    probability: float


@dataclass
class Solution:
    """What `solve` found. Without a credible `rule`, the `rivals` are its best guesses."""

    left: list[ImageRef]
    right: list[ImageRef]
    backbone: Backbone
    rule: Rule | None
    rivals: list[Rule]
    held_out_accuracy: float  # percent of panels put on the right side, when one of each side is left out
    answers: list[Answer] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def objects(self, image: ImageRef) -> list[list[np.ndarray]]:
        """For each selection that the rule names, its paths [N, 2] in shares of the image's width and height."""
        channels = self.backbone.channels()
        about = [channels[each.channel] for each in self.rule.conditions] if self.rule else []
        if not (geometric := [each for each in about if isinstance(each, GeometricChannel)]):
            return []
        picture = load_image(image, self.backbone.size)
        drawing = Drawing(ink_of(picture))
        named = [things for each in geometric for things in each.measurement.things(drawing)]
        return [[on_picture(thing.points, picture.size) for thing in things] for things in named]


@torch.no_grad()
def solve(
    problem: str | Path | tuple[Data, Data],
    queries: Data = (),
    *,
    backbone: str | Path | Backbone | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Solution:
    """Says what parts the sides of a problem, given as a folder, a sheet or (left, right), and sorts `queries` by it.

    Drawings are measured by `geometry`, and photos by the default backbone, whose words then name the sides.
    """
    runtime = Runtime.choose(device, precision)
    sides = read_sides(Path(problem)) if isinstance(problem, str | Path) else tuple(map(_images, problem, SIDES))
    backbone = backbone or ("geometry" if _are_drawings([*sides[0], *sides[1]]) else None)
    [classifier], encoder = load_classifiers(["auto"], runtime, backbone)
    assert encoder is not None
    if not (encoder.channels() or encoder.has_text):
        raise CtxError(f"`backbone` {encoder.name} has neither named features nor words, so it cannot say a rule.")
    classifier = Rules(encoder) if encoder.channels() else classifier

    left, right = (_encoded(images, name, encoder, runtime) for images, name in zip(sides, SIDES, strict=True))
    support = torch.cat([left.features, right.features]).to(runtime.device)
    labels = (torch.arange(len(support), device=runtime.device) < len(left.images)).long()
    accuracy = _held_out_accuracy(classifier, support, len(left.images))
    if isinstance(classifier, Rules):
        rules = classifier.explain(support, labels)
    else:
        rules = _in_words(classifier, support, labels, accuracy)
    rule = rules.pop(0) if rules and rules[0].credible else None
    rivals = [each for each in rules if 4 * len(each.exceptions) <= len(labels)][:RIVALS]
    solution = Solution(left.images, right.images, encoder, rule, rivals, 100 * accuracy)
    solution.skipped = left.skipped + right.skipped
    if not (isinstance(queries, Sequence) and len(queries) == 0):
        asked = _encoded(_images(queries, "queries"), "queries", encoder, runtime, fewest=1)
        logits = classifier(support[None], labels[None], asked.features[None].to(runtime.device))[0]
        probabilities = logits.abs().sigmoid().tolist()
        for image, logit, probability in zip(asked.images, logits.tolist(), probabilities, strict=True):
            solution.answers.append(Answer(image, "left" if logit > 0 else "right", probability))
        solution.skipped += asked.skipped
    return solution


def _images(data: Data, name: str) -> list[ImageRef]:
    return as_dataset([data] if isinstance(data, str | Path) else data, name=name).images


def _encoded(images: list[ImageRef], name: str, backbone: Backbone, runtime: Runtime, fewest: int = 2) -> Embedded:
    found = with_features(Dataset(images, Classes([name], [0] * len(images))), backbone, runtime) if images else None
    if found is None or len(found.images) < fewest:
        where = "`queries` holds no image" if fewest == 1 else f"The {name} side has fewer than two readable images"
        raise CtxError(f"{where}.")
    return found


def _are_drawings(images: list[ImageRef]) -> bool:
    votes = 0
    for image in images[:: max(1, len(images) // LOOKED_AT)]:
        with suppress(UnreadableImage):  # which is reported when it is encoded
            votes += 1 if is_drawing(load_image(image, 256)) else -1
    return votes >= 0


def _held_out_accuracy(classifier: BaseClassifier, support: Tensor, positives: int) -> float:
    """With a panel of each side left out, over all such pairs or an even spread of them."""
    rows = torch.arange(len(support), device=support.device)
    pairs = torch.cartesian_prod(rows[:positives], rows[positives:])
    if len(pairs) > MOST_FOLDS:
        pairs = pairs[torch.randperm(len(pairs), generator=torch.Generator().manual_seed(0))[:MOST_FOLDS]]
    labels = (rows < positives).long().expand(len(pairs), -1).scatter(1, pairs, -1)
    folds = zip(labels, pairs, strict=True)
    logits = torch.cat([classifier(support[None], kept[None], support[None, out]) for kept, out in folds])
    return float((logits * logits.new_tensor([1, -1])).sign().mean() + 1) / 2


def _in_words(classifier: BaseClassifier, support: Tensor, labels: Tensor, accuracy: float) -> list[Rule]:
    """The likeliest words for each side. They are trusted as far as the held-out accuracy is above chance."""
    names = classifier.names(support, torch.stack([labels, 1 - labels])) or [[], []]
    confidence = max(0.0, 2 * accuracy - 1) ** 2 * (1 - 1 / len(labels))
    return [Rule(left, right, confidence) for left, right in zip(*names, strict=False)]
