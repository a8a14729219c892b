"""Streams the features of any number of images, from files, folders and feature files."""

import itertools
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from ctx_core.backbones import Backbone, load_backbone
from ctx_core.concepts.copies import original_rows
from ctx_core.concepts.judges import Need
from ctx_core.datasets import Embedded, read_dataset
from ctx_core.datasets.feature_files import FeatureFile
from ctx_core.errors import CtxError
from ctx_core.features.encoder import Encoder
from ctx_core.features.store import FeatureStore
from ctx_core.images import ImageRef, Skipped, find_images
from ctx_core.places import common_folder
from ctx_core.runtime import Runtime

BATCH = 2048
Backbones = Mapping[str | None, Backbone | None]  # by fingerprint
log = logging.getLogger(__name__)


class Batch(NamedTuple):
    images: list[ImageRef]
    digests: list[bytes]
    features: dict[str | None, Tensor]  # by fingerprint
    library: Sequence[str]  # the folders that were searched for them


def find_backbones(needs: Sequence[Need], named: str | Path | Backbone | None) -> Backbones:
    """The backbone of each need, with the weights that it was learned on. `named` may stand in for one that moved."""
    stand_in = load_backbone(named) if named else None
    if stand_in and not {None, stand_in.fingerprint()} & {need.fingerprint for need in needs}:
        name = getattr(needs[0].backbone, "name", needs[0].backbone)
        raise CtxError(f"--backbone {named} is not the encoder that this was learned with, {name}. Leave it out.")
    backbones: dict[str | None, Backbone | None] = {}
    for name, fingerprint, _ in needs:
        if name is None or (stand_in and stand_in.fingerprint() == fingerprint):
            backbones[fingerprint] = stand_in
            continue
        if isinstance(name, str) and _is_strange(name):
            raise CtxError(
                f"The concept needs the backbone {name}, which is new here. If you trust it, give --backbone."
            )
        try:
            backbones[fingerprint] = backbone = load_backbone(name)
        except CtxError as error:
            raise CtxError(f"The concept needs the backbone {name}; if it moved, give --backbone. {error}") from error
        if backbone.fingerprint() != fingerprint:
            raise CtxError(f"{backbone.name} has changed since the concept was learned. Restore it, or learn again.")
    return backbones


def _is_strange(name: str) -> bool:
    """Whether it names a hub repository that was never used here. A file alone must not choose what is downloaded."""
    _, colon, source = name.partition(":")
    if not colon or os.path.isdir(source) or os.path.isdir(name):
        return False
    with FeatureStore() as store:
        return not any(space.startswith(f"{name} (") for space, _ in store.contents())


def batches(
    paths: Sequence[str | Path], backbones: Backbones, runtime: Runtime, skipped: list[Skipped]
) -> Iterator[Batch]:
    paths = list(dict.fromkeys(str(path) for path in paths))
    stored = [path for path in paths if FeatureFile().recognises(Path(path))]
    for path in stored:
        yield from _stored(path, backbones, skipped)
    if not (paths := [path for path in paths if path not in stored]):
        return
    encoders = {key: Encoder(backbone, runtime) for key, backbone in backbones.items() if backbone}
    if not encoders:
        raise CtxError("The run was trained on a feature file. Give it another, or name their encoder with --backbone.")
    library, named = list(filter(os.path.isdir, map(str, paths))), {os.path.realpath(path) for path in paths}
    remaining, done = find_images(*paths, skipped=skipped), 0
    while images := list(itertools.islice(remaining, BATCH)):
        batch, encoded = Batch([images[row] for row in original_rows(images, named)], [], {}, library), 0
        for key, encoder in encoders.items():
            result = encoder.encode(batch.images)
            earlier = {other: features[result.positions] for other, features in batch.features.items()}
            batch = Batch(result.images, result.digests, earlier | {key: result.features}, library)
            encoded = result.encoded
            skipped += result.skipped
        done += len(images)
        if encoded and len(images) == BATCH:
            log.info("%s images so far.", f"{done:,}")
        if batch.images:
            yield batch


def _stored(path: str | Path, backbones: Backbones, skipped: list[Skipped]) -> Iterator[Batch]:
    dataset = read_dataset(path)
    assert isinstance(dataset, Embedded)
    [key, *others] = backbones
    if others or (key and dataset.fingerprint and key != dataset.fingerprint):
        raise CtxError(f"{path} holds features of {dataset.backbone}, and others are needed. Give the images instead.")
    skipped += dataset.skipped
    root = common_folder(image.path for image in dataset.images)
    for start in range(0, len(dataset.images), BATCH):
        kept = original_rows(dataset.images[start : start + BATCH], {os.path.realpath(root)})
        if rows := [start + row for row in kept]:
            images, digests = [dataset.images[row] for row in rows], [dataset.digests[row] for row in rows]
            library = [root] if dataset.backbone else []  # an .npz names no images
            yield Batch(images, digests, {key: dataset.features[rows]}, library)
