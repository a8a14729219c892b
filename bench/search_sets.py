"""The seven sets that searching is measured on, their concepts, and the draws. CTX_TEST_DATA says where they are.

A concept is a class, or in `scenes` a label that 20 to 100 photos have. Tuning and held-out concepts take turns through
a set's sorted names. Nothing is tuned on the two sets that are left out.
"""

import csv
import functools
import os
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

import ctx_core
from ctx_core.images import find_images
from ctx_core.tables import name_key

DATA = Path(os.environ.get("CTX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
SETS = ("actions", "scenes", "aerial", "steel", "coffee", "birds", "textures")
LEFT_OUT = ("birds", "textures")
NOTHING = torch.empty(0, dtype=torch.long)


class ImageSet:
    def __init__(self, name: str, backbone: ctx_core.Backbone) -> None:
        self.name, self.backbone = name, backbone
        self.paths = [image.path for image in find_images(DATA / name)]
        labels = defaultdict(set)
        if name == "scenes":
            for row in csv.DictReader((DATA / "scenes/objects.csv").read_text().splitlines()):
                labels[row["label"]].add(str(DATA / "scenes/images" / row["file"]))
            labels = {label: own for label, own in labels.items() if 20 <= len(own) <= 100}
        else:
            for path in self.paths:
                labels[Path(path).parent.name].add(path)
        self.truth = {name_key(k): torch.tensor([path in labels[k] for path in self.paths]) for k in sorted(labels)}

    def concepts(self, part: str) -> list[str]:
        if self.name in LEFT_OUT:
            return list(self.truth) if part == "left-out" else []
        return [] if part == "left-out" else list(self.truth)[part == "held-out" :: 2]

    def draw(self, concept: str, number: int) -> "Draw":
        generator = torch.Generator().manual_seed(zlib.crc32(f"{concept}/{number}".encode()))
        order, truth = torch.randperm(len(self.paths), generator=generator), self.truth[concept]
        return Draw(self, concept, order[truth[order]], order[~truth[order]])

    def files(self, *rows: Tensor) -> list[str] | None:
        return [self.paths[row] for row in torch.cat(rows).tolist()] or None

    def learn(self, yes: Tensor = NOTHING, no: Tensor = NOTHING, text: str | None = None) -> ctx_core.Concept:
        return ctx_core.learn(self.files(yes), self.files(no), text=text, backbone=self.backbone)

    @functools.cached_property
    def library(self) -> ctx_core.Library:
        """The whole set. Examples join a library's context anyway, so one context serves every draw."""
        return ctx_core.Library(self.learn(torch.tensor([0])), self.paths)


class Draw(NamedTuple):
    """A concept's positives and negatives in a random order. Examples are taken from the front."""

    data: ImageSet
    name: str
    yes: Tensor
    no: Tensor
