"""Which images train and which test."""

from dataclasses import replace
from pathlib import PurePath

import torch

from ctx_core import Classes, Embedded, ImageRef
from ctx_core.storage import digest_of, rows_by
from ctx_logic.zeroshot.training_set import HELD_OUT_SHARE


def split_by_content(
    digests: list[bytes], labels: list[int], unseen: set[int], seed: int
) -> tuple[list[int], list[int]]:
    """The rows that train, and those that test: the unseen classes and a fifth of each seen one.

    Copies of an image are never on both sides, even when they are filed under different classes.
    """
    tested: set[bytes] = set()
    for label, rows in rows_by(labels).items():
        distinct = {digests[row] for row in rows}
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
    names, splits = dataset.layout.names, dataset.layout.splits

    def video(image: ImageRef, label: int) -> tuple[str, int]:
        folder = PurePath(image.path).parent
        return image.path if folder.name.casefold() == names[label].casefold() else str(folder), label

    videos = rows_by(map(video, dataset.images, dataset.layout.labels))
    return replace(
        dataset,
        images=[ImageRef(path) for path, _ in videos],
        layout=Classes(names, [label for _, label in videos], splits and [splits[rows[0]] for rows in videos.values()]),
        from_files=False,
        originals=None,
        features=torch.stack([dataset.features[rows].mean(0) for rows in videos.values()]),
        digests=[digest_of(b"".join(sorted(dataset.digests[row] for row in rows))) for rows in videos.values()],
    )
