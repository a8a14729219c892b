"""Which images train and which test."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath

import torch

from ctx_core import Classes, Embedded, ImageRef
from ctx_core.storage import digest_of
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


def split_as_declared(
    digests: list[bytes], labels: list[int], splits: list[str], unseen: set[int], published: bool = False
) -> tuple[list[int], list[int]]:
    """The seen classes' `train` and `val` rows train, and the `test` rows that are no copy of those test.

    An unseen class that the test split lacks is tested on all its images. A `published` split keeps its copies.
    """
    train = [row for row, role in enumerate(splits) if role in ("train", "val") and labels[row] not in unseen]
    lacking = unseen - {label for label, role in zip(labels, splits, strict=True) if role == "test"}
    trained = set() if published else {digests[row] for row in train}
    test = [row for row, role in enumerate(splits) if role == "test" or labels[row] in lacking]
    return train, sorted((row for row in test if digests[row] not in trained), key=lambda row: labels[row] in unseen)


def average_frames(dataset: Embedded) -> Embedded:
    """One row for each folder of frames. An image that lies directly in its class's folder stays as it is."""
    assert isinstance(dataset.layout, Classes)
    names, splits, videos = dataset.layout.names, dataset.layout.splits, defaultdict(list)
    for row, (image, label) in enumerate(zip(dataset.images, dataset.layout.labels, strict=True)):
        folder = PurePath(image.path).parent
        videos[image.path if folder.name.casefold() == names[label].casefold() else str(folder), label].append(row)
    return replace(
        dataset,
        images=[ImageRef(path) for path, _ in videos],
        layout=Classes(names, [label for _, label in videos], splits and [splits[rows[0]] for rows in videos.values()]),
        from_files=False,
        originals=None,
        features=torch.stack([dataset.features[rows].mean(0) for rows in videos.values()]),
        digests=[digest_of(b"".join(sorted(dataset.digests[row] for row in rows))) for rows in videos.values()],
    )
