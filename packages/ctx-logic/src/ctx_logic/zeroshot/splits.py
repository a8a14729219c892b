"""Which images train and which test."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath

import torch

from ctx_core.datasets import Classes, Embedded
from ctx_core.features.digests import digest_of
from ctx_core.images import ImageRef
from ctx_logic.zeroshot.problem import HELD_OUT_SHARE


def split_by_content(
    digests: list[bytes], labels: list[int], unseen: set[int], seed: int
) -> tuple[list[int], list[int]]:
    """The rows that train, and those that test: the unseen classes and a fifth of each seen one.

    Copies of an image are never on both sides, even when they are filed under different classes.
    """
    by_class: dict[int, set[bytes]] = defaultdict(set)
    for digest, label in zip(digests, labels, strict=True):
        by_class[label].add(digest)
    tested: set[bytes] = set()
    for label, distinct in by_class.items():
        shuffled = sorted(distinct, key=lambda digest: digest_of(digest + str(seed).encode()))
        held_out = max(1, round(HELD_OUT_SHARE * len(distinct))) if len(distinct) > 1 else 0
        tested.update(shuffled if label in unseen else shuffled[:held_out])
    rows = sorted(range(len(digests)), key=digests.__getitem__)  # an order that says nothing about the labels
    return [row for row in rows if digests[row] not in tested], [row for row in rows if digests[row] in tested]


def average_frames(dataset: Embedded) -> Embedded:
    """One row for each folder of frames. An image that lies directly in its class's folder stays as it is."""
    assert isinstance(dataset.layout, Classes)
    names, videos = dataset.layout.names, defaultdict(list)
    for row, (image, label) in enumerate(zip(dataset.images, dataset.layout.labels, strict=True)):
        folder = PurePath(image.path).parent
        videos[image.path if folder.name == names[label] else str(folder), label].append(row)
    return replace(
        dataset,
        images=[ImageRef(path) for path, _ in videos],
        layout=Classes(names, [label for _, label in videos]),
        features=torch.stack([dataset.features[rows].mean(0) for rows in videos.values()]),
        digests=[digest_of(b"".join(sorted(dataset.digests[row] for row in rows))) for rows in videos.values()],
    )
