"""Reads the user's examples, and finds the ones that repeat."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.datasets.base import Classes, Dataset, Embedded
from ctx_core.datasets.inputs import Data, as_dataset, listed
from ctx_core.errors import CtxError
from ctx_core.features.copies.grouping import copies_across, group_copies
from ctx_core.features.embed import with_features
from ctx_core.images import Skipped
from ctx_core.predictors import SIDES
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import rows_by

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


def list_examples(pos: Data | None, neg: Data | None, classes: Data | None) -> tuple[Dataset, list[str]]:
    """One labelled dataset, whose classes are `SIDES` for a yes-or-no concept; and what messages call each class."""
    if classes is not None and (pos is not None or neg is not None):
        raise CtxError("Give either `pos` and `neg`, or `classes`, not both.")
    if pos is not None and neg is not None:
        return _joined(
            {"`neg`": listed(neg, "neg", MAX_EXAMPLES + 1), "`pos`": listed(pos, "pos", MAX_EXAMPLES + 1)}, SIDES
        )
    if isinstance(classes, Mapping):
        parts = {f"`classes` {name}": listed(own, str(name), MAX_EXAMPLES + 1) for name, own in classes.items()}
        return _joined(parts, list(map(str, classes)))
    dataset = (
        as_dataset(classes, name="classes")
        if classes is not None
        else listed([] if pos is None else pos, "pos", MAX_EXAMPLES + 1)
    )
    if not isinstance(layout := dataset.layout, Classes) or len(layout.names) < 2:
        raise CtxError("Give examples with both `pos` and `neg`, or with `classes`.")
    rows = rows_by(layout.labels)
    parts = {f"the class {layout.names[label]}": dataset.take(rows[label]) for label in sorted(rows)}
    names = [layout.names[label] for label in sorted(rows)]
    return _joined(parts, SIDES if names in (["0", "1"], ["False", "True"], ["0.0", "1.0"], ["-1", "1"]) else names)


def _joined(parts: Mapping[str, Dataset], names: list[str]) -> tuple[Dataset, list[str]]:
    dataset = Dataset([], layout := Classes(names, []))
    for label, (argument, part) in enumerate(parts.items()):
        dataset.images += part.images
        dataset.skipped += part.skipped
        layout.labels += [label] * len(part.images)
        if not part.images:
            raise CtxError(f"{argument} has no images. Give it image files, or folders that hold some.")
        if len(dataset.images) > MAX_EXAMPLES:
            raise CtxError(
                f"With {argument} there are over {MAX_EXAMPLES:,} examples. Give fewer: a few dozen will do."
            )
    dataset.skipped = list(dict.fromkeys(dataset.skipped))
    if ready := [part for part in parts.values() if isinstance(part, Embedded)]:
        if len(ready) < len(parts) or len({part.made_by[1:] for part in ready}) > 1:
            raise CtxError("Give images for every class, or features of one backbone for every class.")
        features, digests = torch.cat([part.features for part in ready]), [d for part in ready for d in part.digests]
        dataset = replace(ready[0], **vars(dataset), features=features, digests=digests, originals=None)
    return dataset, list(parts)


def encode_examples(
    dataset: Dataset, arguments: Sequence[str], backbone: Backbone | None, runtime: Runtime
) -> Examples:
    encoded = with_features(dataset, backbone, runtime)
    assert isinstance(dataset.layout, Classes) and isinstance(encoded.layout, Classes)
    labels, paths = encoded.layout.labels, [image.path for image in encoded.images]
    copies = rows_by(encoded.digests)
    torn = [rows for rows in copies.values() if labels[rows[0]] != labels[rows[-1]]]
    kept = [rows for rows in copies.values() if labels[rows[0]] == labels[rows[-1]]]
    kept.sort(key=lambda rows: (labels[rows[0]], encoded.digests[rows[0]]))
    firsts = [rows[0] for rows in kept]
    for label, argument in enumerate(arguments):
        if label not in labels:
            lost = dataset.images[dataset.layout.labels.index(label)].path
            path, reason = next(entry for entry in encoded.skipped if entry.path == lost)
            raise CtxError(f"No image of {argument} could be read, such as {path} ({reason}). Give it others.")
        if label not in {labels[row] for row in firsts}:
            path = paths[labels.index(label)]
            raise CtxError(
                f"Every image of {argument}, such as {path}, is also on another side. Keep each on one side."
            )

    features, classes = encoded.features[firsts], torch.tensor(labels)[firsts]
    images, digests = [encoded.images[row] for row in firsts], [encoded.digests[row] for row in firsts]
    groups = group_copies(features, classes, digests, images if encoded.from_files else [])
    crossing = copies_across(features, classes, images) if encoded.from_files else []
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
        skipped=encoded.skipped,
    )
