"""The public images that `auto` is fitted and measured on, split into classes for tuning and classes for testing."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

import ctx_core
from ctx_core.episodes import ClassSampler
from ctx_core.episodes.classes import distinct_images

DATA = Path(os.environ.get("CTX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
TUNING_ACTIONS, TUNING_SUPERCLASSES = 5, 10  # the first, in alphabetical order
FEWER_CIFAR_FILES = {"siglip2-b16": 20, "clip-vit-b32": 20}  # of each class, to bound the time spent encoding


@dataclass
class Source:
    name: str
    backbone: str
    features: Tensor
    members: dict[str, list[int]]  # by class, rows of distinct images
    parents: dict[str, str]
    tuning: list[str]

    def sampler(self, part: str) -> ClassSampler:
        """`tuning` and `rest` draw both sides from their own classes; `all` is what `ctx eval` does."""
        names = [name for name in self.members if part == "all" or (name in self.tuning) == (part == "tuning")]
        return ClassSampler({name: self.members[name] for name in names}, self.parents)


def load(name: str, backbone: str) -> Source:
    """`actions` or `cifar`, encoded if the feature store does not have them yet."""
    dataset = ctx_core.read_dataset(DATA / ("actions" if name == "actions" else "cifar100/images"))
    if name == "cifar" and (count := FEWER_CIFAR_FILES.get(backbone)):
        labels = dataset.layout.labels
        dataset = dataset.take([i for i, label in enumerate(labels) if i - labels.index(label) < count])
    embedded = ctx_core.embed(dataset, backbone)
    members = distinct_images(embedded)[0]
    if name == "actions":
        parents, tuning = dict.fromkeys(members, "action"), sorted(members)[:TUNING_ACTIONS]
    else:
        parents = dict(list(csv.reader((DATA / "cifar100/hierarchy.csv").read_text().splitlines()))[1:])
        families = sorted(set(parents.values()))[:TUNING_SUPERCLASSES]
        tuning = [name for name in members if parents[name] in families]
    return Source(name, backbone, embedded.features, members, parents, tuning)
