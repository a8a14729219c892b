"""Reads the user's examples, and finds the ones that repeat."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ctx_core.copies.grouping import copies_across, group_copies
from ctx_core.errors import CtxError
from ctx_core.features.digests import rows_by
from ctx_core.features.encoder import Encoder
from ctx_core.images import ImageRef, Skipped, find_images

Paths = str | Path | Iterable[str | Path]
MAX_EXAMPLES = 5000


@dataclass
class Examples:
    """Distinct images, by class and then by content, so that neither their names nor their order matters."""

    features: Tensor  # [S, D]
    labels: Tensor  # [S]
    groups: Tensor  # [S] equal for near copies within a class
    paths: list[str]
    digests: list[bytes]
    duplicates: list[list[str]]  # copies and near copies within a class
    both_sides: list[list[str]]  # copies in two classes, which are left out
    lookalikes: list[list[str]]  # near copies in two classes, which are kept
    skipped: list[Skipped]


def as_paths(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def list_examples(sides: Mapping[str, Paths], skipped: list[Skipped]) -> dict[str, list[ImageRef]]:
    """The images of each side, by the flag that gave it."""
    listed, room = {}, MAX_EXAMPLES
    for flag, paths in sides.items():
        listed[flag] = list(itertools.islice(find_images(*as_paths(paths), skipped=skipped), room + 1))
        if not listed[flag]:
            raise CtxError(f"{flag} has no images. Give it image files, or folders that hold some.")
        if (room := room - len(listed[flag])) < 0:
            raise CtxError(f"With {flag} there are over {MAX_EXAMPLES:,} examples. Give fewer: a few dozen will do.")
    return listed


def encode_examples(listed: Mapping[str, list[ImageRef]], encoder: Encoder, skipped: list[Skipped]) -> Examples:
    given = [label for label, images in enumerate(listed.values()) for _ in images]
    encoded = encoder.encode([image for images in listed.values() for image in images])
    labels, paths = [given[position] for position in encoded.positions], [image.path for image in encoded.images]
    copies = rows_by(encoded.digests)
    torn = [rows for rows in copies.values() if labels[rows[0]] != labels[rows[-1]]]
    kept = [rows for rows in copies.values() if labels[rows[0]] == labels[rows[-1]]]
    kept.sort(key=lambda rows: (labels[rows[0]], encoded.digests[rows[0]]))
    firsts = [rows[0] for rows in kept]
    for label, (flag, images) in enumerate(listed.items()):
        if label not in labels:
            path, reason = next(entry for entry in encoded.skipped if entry.path == images[0].path)
            raise CtxError(f"No image of {flag} could be read, such as {path} ({reason}). Give it others.")
        if label not in {labels[row] for row in firsts}:
            path = paths[labels.index(label)]
            raise CtxError(f"Every image of {flag}, such as {path}, is also on another side. Keep each on one side.")

    features, classes = encoded.features[firsts], torch.tensor(labels)[firsts]
    images, digests = [encoded.images[row] for row in firsts], [encoded.digests[row] for row in firsts]
    groups, crossing = group_copies(features, classes, digests, images), copies_across(features, classes, images)
    repeated: dict[int, list[str]] = defaultdict(list)
    for group, rows in zip(groups.tolist(), kept, strict=True):
        repeated[group] += [paths[row] for row in rows]
    return Examples(
        features,
        classes,
        groups,
        [paths[row] for row in firsts],
        digests,
        duplicates=sorted(sorted(names) for names in repeated.values() if len(names) > 1),
        both_sides=[[paths[row] for row in rows] for rows in torn],
        lookalikes=[[paths[firsts[row]] for row in pair] for pair in crossing],
        skipped=skipped + encoded.skipped,
    )
