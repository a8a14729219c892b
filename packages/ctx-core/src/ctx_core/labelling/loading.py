"""Reads a library bit by bit, in an order that makes it useful early: what is stored first, and a fair sample of it."""

import os
import random
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from ctx_core.batching import in_batches
from ctx_core.concepts.batches import BATCH, SAMPLE, Batch
from ctx_core.concepts.copy_records import original_rows
from ctx_core.concepts.sources import nothing_read
from ctx_core.features.cache import CachedBackbone
from ctx_core.images import ImageRef, Skipped, find_images
from ctx_core.regions import Features
from ctx_core.storage.digests import digest_files
from ctx_core.storage.store import FeatureStore

FIRST = 64  # images in the first instalment, at least
LEAST_PAUSE_S, PAUSE = 2.0, 8  # between instalments: seconds, and times as long as the last one took to use


class Progress(NamedTuple):
    """How much of the library is read."""

    done: int = 0
    total: int | None = None  # None while its folders are being listed
    seconds_left: float | None = None
    finished: bool = False
    error: str | None = None  # why it stopped short


class Loader:
    """It reads the library once. Any thread may read `progress` meanwhile."""

    def __init__(self, paths: Sequence[str], encoder: CachedBackbone) -> None:
        self.paths, self.encoder = paths, encoder
        self.progress = Progress()
        self.skipped: list[Skipped] = []

    def instalments(self, stop: threading.Event) -> Iterator[list[Batch]]:
        """What is new, now and then. The longer the caller takes over one, the later the next comes."""
        waiting, due, count = list[Batch](), 0.0, 0
        for batch in self._batches():
            if stop.is_set():
                return
            waiting += [batch] if batch.images else []
            count += len(batch.images)
            if waiting and count >= FIRST and (started := time.monotonic()) >= due:
                yield waiting
                waiting, due = [], time.monotonic() + max(LEAST_PAUSE_S, PAUSE * (time.monotonic() - started))
        if waiting:
            yield waiting
        if not count:
            raise nothing_read(", ".join(self.paths[:3]), self.skipped)

    def encode(self, images: Sequence[ImageRef]) -> Batch:
        result = self.encoder.encode(images, regions=True)
        self.skipped += result.skipped
        return _batch(result.images, result.digests, Features(result.features, result.regions))

    def _batches(self) -> Iterator[Batch]:
        images, new = self._listed(), list[ImageRef]()
        self.progress = Progress(0, len(images))
        for some in in_batches(images, BATCH):
            batch = self._stored(some)
            taken = {image.path for image in batch.images}
            new += [image for image in some if image.path not in taken]
            self.progress = self.progress._replace(done=self.progress.done + len(taken))
            yield batch
        random.Random(0).shuffle(new)
        yield from self._encoded(new)

    def _listed(self) -> list[ImageRef]:
        """A random sample, then the rest by name, which the disk and the store read fastest."""
        found = list(find_images(*self.paths, skipped=self.skipped))
        rows = original_rows(found, set(map(os.path.realpath, self.paths)))
        sample = set(random.Random(0).sample(rows, min(len(rows), SAMPLE)))
        return [found[row] for row in sorted(rows, key=lambda row: row not in sample)]

    def _stored(self, images: Sequence[ImageRef]) -> Batch:
        """A file that the store has never seen is not even opened, since that takes long on a slow disk."""
        names = [os.fsencode(image.path) for image in images]
        with FeatureStore() as store:
            known = store.digests(names)
            seen = [image for image, name in zip(images, names, strict=True) if name in known]
            digests = digest_files([image.path for image in seen], store)
        held, features = self.encoder.recall([digest for digest in digests if isinstance(digest, bytes)])
        stored = set(held)
        return _batch([image for image, digest in zip(seen, digests, strict=True) if digest in stored], held, features)

    def _encoded(self, images: Sequence[ImageRef]) -> Iterator[Batch]:
        size, started = 2 * torch.get_num_threads() * self.encoder.network.batch_size, 0.0
        for number, some in enumerate(in_batches(images, size)):
            batch, done = self.encode(some), self.progress.done + len(some)
            started = started or time.monotonic()  # the first chunk also loads the weights, so it says little
            left = (time.monotonic() - started) / number * max(len(images) / size - number - 1, 0) if number else None
            self.progress = self.progress._replace(done=done, seconds_left=left)
            yield batch


def _batch(images: list[ImageRef], digests: list[bytes], features: Features) -> Batch:
    return Batch(images, digests, [features], torch.ones(len(images), dtype=torch.bool))
