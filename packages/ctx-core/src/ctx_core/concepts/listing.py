"""Gathers the examples that `learn` was given, in any mix, into one labelled dataset."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from ctx_core.concepts.examples import MAX_EXAMPLES, check_count
from ctx_core.concepts.files import MAX_CLASSES
from ctx_core.datasets.base import Classes, Dataset, Embedded
from ctx_core.datasets.inputs import Data, as_dataset, listed
from ctx_core.datasets.labels import read_labels, side_of
from ctx_core.errors import CtxError
from ctx_core.predictors import NONE, SIDES
from ctx_core.storage.digests import rows_by
from ctx_core.tables import name_key


class Listing(NamedTuple):
    dataset: Dataset  # in order of class
    classes: list[str]
    binary: bool
    arguments: dict[int, str]  # what messages call each class that was given images
    asked: Mapping[str, bool]  # by path, where a table says


class _Part(NamedTuple):
    argument: str
    label: str | bool  # a class, or a side
    dataset: Dataset


def list_examples(
    pos: Data | None,
    neg: Data | None,
    classes: Data | None,
    labels: str | Path | None,
    folders: Sequence[str] = (),
    earlier: Sequence[str] = (),
) -> Listing:
    """`folders` may hold the images of `labels`. `earlier` are the classes of a concept that is added to."""
    parts, asked = [], dict[str, bool]()
    if neg is not None:
        parts.append(_Part("`neg`", False, listed(neg, "neg", MAX_EXAMPLES + 1)))
    if pos is not None:
        given = listed(pos, "pos", MAX_EXAMPLES + 1)
        is_labelled = neg is None and isinstance(given.layout, Classes) and len(given.layout.names) > 1
        parts += _by_class(given, "pos") if is_labelled else [_Part("`pos`", True, given)]
    if isinstance(classes, Mapping):
        parts += [
            _Part(f"`classes` {name}", str(name), listed(own, str(name), MAX_EXAMPLES + 1))
            for name, own in classes.items()
        ]
    elif classes is not None:
        parts += _by_class(as_dataset(classes, name="classes"), "classes")
    if labels is not None:
        table, asked = read_labels(Path(labels), folders) if os.path.isfile(labels) else (as_dataset(labels), {})
        parts += _by_class(table, "labels")

    names = _class_names(parts, earlier)
    index: dict[str | bool, int] = {name: label for label, name in enumerate(names)}
    index |= {False: index.get(NONE, 0), True: 1}
    parts.sort(key=lambda part: index[part.label])
    dataset = _joined(parts, Classes(names or SIDES, [index[p.label] for p in parts for _ in p.dataset.images]))
    return Listing(dataset, names or SIDES, not names, {index[part.label]: part.argument for part in parts}, asked)


def _by_class(dataset: Dataset, argument: str) -> list[_Part]:
    if not isinstance(layout := dataset.layout, Classes):
        raise CtxError(f"`{argument}` holds Bongard problems. Give images in classes.")
    rows = dict(sorted(rows_by(layout.labels).items()))
    sides = [side_of(layout.names[label]) for label in rows]
    labels: list[str | bool] = [*(layout.names[label] for label in rows)] if None in sides else [*map(bool, sides)]
    return [
        _Part(f"the class {layout.names[label]}", name, dataset.take(own))
        for name, (label, own) in zip(labels, rows.items(), strict=True)
    ]


def _class_names(parts: Sequence[_Part], earlier: Sequence[str]) -> list[str]:
    """Empty for a yes-or-no concept. Beside classes, negatives are the class `none`."""
    names = [*earlier, *(part.label for part in parts if isinstance(part.label, str))]
    if not names:
        return []
    if any(part.label is True for part in parts):
        raise CtxError("Give either `pos` and `neg`, or `classes`, not both.")
    names = list(dict.fromkeys(names + [NONE for part in parts if part.label is False]))
    if not 2 <= len(names) <= MAX_CLASSES:
        raise CtxError(f"`classes` needs between 2 and {MAX_CLASSES} classes, and got {len(names)}.")
    if len({name_key(name) for name in names if name.strip()}) < len(names):
        raise CtxError(
            "Each of the `classes` needs a name that differs from the others by more than case or separators."
        )
    return names


def _joined(parts: Sequence[_Part], layout: Classes) -> Dataset:
    dataset = Dataset([], layout)
    for argument, _, part in parts:
        dataset.images += part.images
        dataset.skipped += part.skipped
        if not part.images:
            raise CtxError(f"{argument} has no images. Give it image files, or folders that hold some.")
        check_count(len(dataset.images), f"With {argument} there are")
    dataset.skipped = list(dict.fromkeys(dataset.skipped))
    if ready := [part.dataset for part in parts if isinstance(part.dataset, Embedded)]:
        if len(ready) < len(parts) or len({part.made_by[1:] for part in ready}) > 1:
            raise CtxError("Give images for every class, or features of one backbone for every class.")
        features, digests = torch.cat([part.features for part in ready]), [d for part in ready for d in part.digests]
        dataset = replace(ready[0], **vars(dataset), features=features, digests=digests, originals=None)
    return dataset
