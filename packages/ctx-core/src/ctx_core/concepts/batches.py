"""Streams the features of any number of images, from files, folders, feature files and memory."""

import functools
import heapq
import itertools
import json
import logging
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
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
from ctx_core.predictors import Predictor
from ctx_core.regions import Features
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.resolve.predictors import find_backbones
from ctx_core.runtime import Runtime
from ctx_core.storage.frames import with_frames
from ctx_core.storage.places import common_folder

BATCH = 2048
SAMPLE = 2048
log = logging.getLogger(__name__)


class Batch(NamedTuple):
    images: list[ImageRef]
    digests: list[bytes]
    features: list[Features]  # by each backbone
    starts: Tensor  # [N] bool: False for a frame that follows another of its video


class Stream:
    """Iterate over it once. If there is nothing to read, that is an error."""

    def __init__(
        self,
        inputs: Sequence[Data],
        wanted: Sequence[BackboneId],
        backbones: Sequence[Backbone | None],
        runtime: Runtime,
        regions: bool,
    ) -> None:
        self.wanted, self.backbones, self.runtime, self.regions = wanted, backbones, runtime, regions
        paths: list[str] = []
        datasets: list[Dataset] = []
        for data in (list(each) if isinstance(each, Iterator) else each for each in inputs):
            if (given := as_paths(data)) is None:
                datasets.append(listed(data, f"images{len(datasets) + 1}" if datasets else "images"))
            paths += given or []
        stored = [path for path in dict.fromkeys(paths) if FeatureFile().recognises(Path(path))]
        datasets = [*map(read_dataset, stored), *datasets]
        self.skipped = [entry for dataset in datasets for entry in dataset.skipped]
        self._where, self._paths = ", ".join(paths[:3]) or "`images`", [path for path in paths if path not in stored]
        self._ready = [dataset for dataset in datasets if isinstance(dataset, Embedded)]
        self._in_memory = [image for each in datasets if not isinstance(each, Embedded) for image in each.images]
        roots = [common_folder(image.path for image in each.images) for each in self._ready if each.from_files]
        self.folders = {*filter(os.path.isdir, self._paths), *roots}  # those that are searched
        self._named = set(map(os.path.realpath, [*self._paths, *roots]))
        self._sample: list[Features] = []
        self._whole: list[Batch] | None = None  # of a library that is no larger than its sample
        self._listing = _Listing(
            with_frames(find_images(*self._paths, skipped=self.skipped, videos=True), self.skipped)
        )

    @classmethod
    def of(
        cls, predictor: Predictor, inputs: Sequence[Data], backbone: str | Path | Backbone | None, runtime: Runtime
    ) -> "Stream":
        """What the predictor reads. This also prepares it."""
        backbones = find_backbones(predictor.backbones, backbone)
        predictor.prepare(backbones, runtime)
        return cls(inputs, predictor.backbones, backbones, runtime, predictor.reads_regions)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._whole or self._read(self._ready, self._files(), self.skipped))

    def sample(self) -> list[Features]:
        """Up to `SAMPLE` distinct images. They are drawn by name, so a few new photos hardly change them."""
        if self._sample:
            return self._sample
        sources = [*(each.images for each in self._ready), self._files()]
        lots = (
            (_lot(image), source, row, image) for source, own in enumerate(sources) for row, image in enumerate(own)
        )
        drawn = sorted(entry[1:] for entry in heapq.nsmallest(SAMPLE + 1, lots))
        skipped = list(self.skipped)
        ready = [each.take([row for own, row, _ in drawn if own == source]) for source, each in enumerate(self._ready)]
        batches = list(self._read(ready, (image for own, _, image in drawn if own == len(ready)), skipped))
        if len(drawn) <= SAMPLE:
            self._whole, self.skipped = batches, skipped
        rows = {digest: row for row, digest in enumerate(digest for batch in batches for digest in batch.digests)}
        by_content = [rows[digest] for digest in sorted(rows)]
        self._sample = [Features.join(own).take(by_content) for own in zip(*(b.features for b in batches), strict=True)]
        return self._sample

    def _files(self) -> Iterator[ImageRef]:
        return itertools.chain(self._listing, self._in_memory)

    def _read(self, ready: Sequence[Embedded], files: Iterable[ImageRef], skipped: list[Skipped]) -> Iterator[Batch]:
        last = None
        for images, digests, features in itertools.chain(*map(self._stored, ready), self._encoded(files, skipped)):
            names = [last, *(image.path for image in images)]
            starts = [image.time is None or image.path != name for image, name in zip(images, names, strict=False)]
            yield Batch(images, digests, features, torch.tensor(starts))
            last = names[-1]
        if last is None:
            first = "".join(f" could be read, such as {path} ({reason})" for path, reason in skipped[:1])
            raise CtxError(f"No image{first or ' was found'} in {self._where}. Give other paths.")

    def _stored(self, dataset: Embedded) -> Iterator[tuple[list[ImageRef], list[bytes], list[Features]]]:
        if len(self.wanted) > 1:
            raise CtxError(
                "These concepts read several backbones, and features come from one. Give the images instead."
            )
        check_fingerprint("The concept or run", self.wanted[0], dataset.made_by)
        for start in range(0, len(dataset.images), BATCH):
            if rows := [start + row for row in original_rows(dataset.images[start : start + BATCH], self._named)]:
                images, digests = [dataset.images[row] for row in rows], [dataset.digests[row] for row in rows]
                yield images, digests, [Features(dataset.features[rows])]

    def _encoded(
        self, files: Iterable[ImageRef], skipped: list[Skipped]
    ) -> Iterator[tuple[list[ImageRef], list[bytes], list[Features]]]:
        remaining, done = iter(files), 0
        while found := list(itertools.islice(remaining, BATCH)):
            images, parts = [found[row] for row in original_rows(found, self._named)], list[Features]()
            for encoder, each in zip(self._encoders, self.wanted, strict=True):
                result = encoder.encode(images, self.regions)
                check_fingerprint("The concept", each, BackboneId(width=result.features.shape[1]))
                parts = [*(part.take(result.positions) for part in parts), Features(result.features, result.regions)]
                images = result.images
                skipped += result.skipped
            done += len(found)
            if result.encoded and len(found) == BATCH:
                log.info("%s images so far.", f"{done:,}")
            if images:
                yield images, result.digests, parts

    @functools.cached_property
    def _encoders(self) -> list[CachedBackbone]:
        if not all(self.backbones):
            raise CtxError(
                "This was fitted on features alone. Give it features, or name their encoder with `backbone`."
            )
        return [CachedBackbone(backbone, self.runtime) for backbone in self.backbones if backbone]


class _Listing:
    """Files that are listed once and gone through twice. In between, their names wait in a temporary file."""

    def __init__(self, files: Iterator[ImageRef]) -> None:
        self._files, self._kept = files, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._kept.close)

    def __iter__(self) -> Iterator[ImageRef]:
        self._kept.seek(0)
        for line in self._kept:
            yield from (ImageRef(path, time=time) for path, time in json.loads(line))
        while some := list(itertools.islice(self._files, BATCH)):
            self._kept.write(json.dumps([(image.path, image.time) for image in some]).encode() + b"\n")
            yield from some


def _lot(image: ImageRef) -> int:
    """A number that looks random, from the names of the file and its folder, wherever the library lies."""
    folder, _, name = image.path.rpartition(os.sep)
    return zlib.crc32(f"{name} {image.time}".encode(errors="replace"), _folder_lot(folder)) * 2654435761 % 2**32


@functools.lru_cache(1)
def _folder_lot(folder: str) -> int:
    return zlib.crc32(os.fsencode(os.path.basename(os.path.abspath(folder))))
