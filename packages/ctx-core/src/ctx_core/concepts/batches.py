"""Streams the features of any number of images, from files, folders, feature files and memory."""

import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.concepts.copy_records import original_rows
from ctx_core.datasets.base import Dataset, Embedded
from ctx_core.datasets.feature_files import FeatureFile
from ctx_core.datasets.inputs import Data, as_paths, listed
from ctx_core.datasets.recognition import read_dataset
from ctx_core.errors import CtxError
from ctx_core.features.cache import CachedBackbone
from ctx_core.images.find import ImageRef, Skipped, find_images
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.runtime import Runtime
from ctx_core.storage.frames import with_frames
from ctx_core.storage.places import common_folder

BATCH = 2048
log = logging.getLogger(__name__)


class Batch(NamedTuple):
    images: list[ImageRef]
    digests: list[bytes]
    features: Tensor  # [N, D] of every backbone, side by side
    library: Sequence[str]  # the folders that were searched for them


def batches(
    inputs: Sequence[Data],
    wanted: Sequence[BackboneId],
    backbones: Sequence[Backbone | None],
    runtime: Runtime,
    skipped: list[Skipped],
) -> Iterator[Batch]:
    paths: list[str] = []
    datasets: list[Dataset] = []
    for data in (list(each) if isinstance(each, Iterator) else each for each in inputs):
        if (given := as_paths(data)) is None:
            datasets.append(listed(data, f"images{len(datasets) + 1}" if datasets else "images"))
        paths += given or []
    stored = [path for path in dict.fromkeys(paths) if FeatureFile().recognises(Path(path))]
    in_memory: list[ImageRef] = []
    for dataset in itertools.chain(map(read_dataset, stored), datasets):
        skipped += dataset.skipped
        if isinstance(dataset, Embedded):
            yield from _ready(dataset, wanted)
        else:
            in_memory += dataset.images
    if not ((paths := [path for path in paths if path not in stored]) or in_memory):
        return
    encoders = [CachedBackbone(backbone, runtime) for backbone in backbones if backbone]
    if len(encoders) < len(backbones):
        raise CtxError("This was fitted on features alone. Give it features, or name their encoder with `backbone`.")

    library, named = list(filter(os.path.isdir, paths)), set(map(os.path.realpath, paths))
    files = with_frames(find_images(*paths, skipped=skipped, videos=True), skipped)
    remaining, done = itertools.chain(files, in_memory), 0
    while found := list(itertools.islice(remaining, BATCH)):
        images, parts = [found[row] for row in original_rows(found, named)], list[Tensor]()
        for encoder, each in zip(encoders, wanted, strict=True):
            result = encoder.encode(images)
            check_fingerprint("The concept", each, BackboneId(width=result.features.shape[1]))
            images, parts = result.images, [*(part[result.positions] for part in parts), result.features]
            skipped += result.skipped
        done += len(found)
        if result.encoded and len(found) == BATCH:
            log.info("%s images so far.", f"{done:,}")
        if images:
            yield Batch(images, result.digests, torch.cat(parts, 1), library)


def _ready(dataset: Embedded, wanted: Sequence[BackboneId]) -> Iterator[Batch]:
    if len(wanted) > 1:
        raise CtxError("These concepts read several backbones, and features come from one. Give the images instead.")
    check_fingerprint("The concept or run", wanted[0], dataset.made_by)
    root = common_folder(image.path for image in dataset.images)
    for start in range(0, len(dataset.images), BATCH):
        kept = original_rows(dataset.images[start : start + BATCH], {os.path.realpath(root)})
        if rows := [start + row for row in kept]:
            images, digests = [dataset.images[row] for row in rows], [dataset.digests[row] for row in rows]
            yield Batch(images, digests, dataset.features[rows], [root] if dataset.from_files else [])
