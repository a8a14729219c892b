"""Streams the features of any number of images, in batches that the ranks of `torchrun` share."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from ctx_core import distributed, progress
from ctx_core.backbones import Backbone, BackboneId
from ctx_core.batching import in_batches
from ctx_core.concepts.sources import Sources, nothing_read
from ctx_core.datasets.base import Embedded
from ctx_core.datasets.inputs import Data
from ctx_core.errors import CtxError
from ctx_core.features.cache import CachedBackbone
from ctx_core.images.find import ImageRef, Skipped
from ctx_core.predictors import Predictor
from ctx_core.regions import Features
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.resolve.predictors import find_backbones
from ctx_core.runtime import Runtime

BATCH = 2048
SAMPLE = 2048
LONG_S = 120  # a wait that is worth announcing
Result = TypeVar("Result")
log = logging.getLogger(__name__)


class Batch(NamedTuple):
    images: list[ImageRef]
    digests: list[bytes]
    features: list[Features]  # by each backbone
    starts: Tensor  # [N] bool: False for a frame that follows another of its video


class Part(NamedTuple):
    """What could be read of some images."""

    images: list[ImageRef]
    digests: list[bytes]
    features: list[Features]
    skipped: list[Skipped]


class Stream:
    """Go through it once. If there is nothing to read, that is an error."""

    def __init__(
        self,
        sources: Sources,
        wanted: Sequence[BackboneId],
        backbones: Sequence[Backbone | None],
        runtime: Runtime,
        regions: bool,
    ) -> None:
        self.sources, self.wanted, self.backbones = sources, wanted, backbones
        self.runtime, self.regions, self.skipped = runtime, regions, list(sources.skipped)
        self.advice = ""  # ends the note that announces a long wait
        self._sample: list[Features] = []
        self._whole: list[Callable[[], Part]] = []  # of a library that is no larger than its sample
        self._announced, self._done = False, 0

    @classmethod
    def of(
        cls, predictor: Predictor, inputs: Sequence[Data], backbone: str | Path | Backbone | None, runtime: Runtime
    ) -> Self:
        """What the predictor reads. This also prepares it."""
        backbones = find_backbones(predictor.backbones, backbone)
        predictor.prepare(backbones, runtime)
        return cls(Sources(inputs), predictor.backbones, backbones, runtime, predictor.reads_regions)

    def __iter__(self) -> Iterator[Batch]:
        return (batch._replace(features=features) for batch, features in self.map(lambda features, _: features))

    def map(self, work: Callable[[list[Features], list[bytes]], Result]) -> Iterator[tuple[Batch, Result]]:
        """Each batch, less its features, with `work(features, digests)`. One rank does that, and all get it."""

        def done(read: Callable[[], Part]) -> tuple[Part, Result | None]:
            part = read()
            return part._replace(features=[]), work(part.features, part.digests) if part.images else None

        unread, last = self._parts(self.sources.ready, self.sources.pictures(), together=False), None
        for part, result in distributed.in_turns(done, self._whole or unread):
            self.skipped += part.skipped
            if result is not None:
                names = [last, *(image.path for image in part.images)]
                starts = [
                    each.time is None or each.path != name for each, name in zip(part.images, names, strict=False)
                ]
                yield Batch(part.images, part.digests, [], torch.tensor(starts)), result
                last = names[-1]
        if last is None:
            raise nothing_read(self.sources.where, self.skipped)

    def sample(self) -> list[Features]:
        """Up to `SAMPLE` distinct images."""
        if self._sample:
            return self._sample
        ready, pictures = self.sources.draw(SAMPLE + 1)
        parts = [read() for read in self._parts(ready, pictures, together=True)]
        if len(pictures) + sum(len(each.images) for each in ready) <= SAMPLE:
            self._whole = [partial(Part, *part) for part in parts]
        rows = {digest: row for row, digest in enumerate(digest for part in parts for digest in part.digests)}
        if not rows:
            raise nothing_read(self.sources.where, self.skipped + [entry for part in parts for entry in part.skipped])
        by_content = [rows[digest] for digest in sorted(rows)]
        by_backbone = zip(*(part.features for part in parts if part.images), strict=True)
        self._sample = [Features.join(own).take(by_content) for own in by_backbone]
        return self._sample

    @cached_property
    def encoders(self) -> list[CachedBackbone]:
        if not all(self.backbones):
            raise CtxError(
                "This was fitted on features alone. Give it features, or name their encoder with `backbone`."
            )
        return [CachedBackbone(backbone, self.runtime) for backbone in self.backbones if backbone]

    def _parts(
        self, ready: Sequence[Embedded], pictures: Iterable[ImageRef], together: bool
    ) -> Iterator[Callable[[], Part]]:
        """Nothing is read until one is called."""
        for dataset in ready:
            if len(self.wanted) > 1:
                raise CtxError(
                    "These concepts read several backbones, and features come from one. Give the images instead."
                )
            check_fingerprint("The concept or run", self.wanted[0], dataset.made_by)
            yield from (partial(self._stored, dataset, start) for start in range(0, len(dataset.images), BATCH))
        for some in in_batches(pictures, BATCH):
            self._done += 0 if together else len(some)
            yield partial(self._encoded, some, together)

    def _stored(self, dataset: Embedded, start: int) -> Part:
        rows = [start + row for row in self.sources.original_rows(dataset.images[start : start + BATCH])]
        images, digests = [dataset.images[row] for row in rows], [dataset.digests[row] for row in rows]
        return Part(images, digests, [Features(dataset.features[rows])], [])

    def _encoded(self, found: list[ImageRef], together: bool) -> Part:
        part = Part([found[row] for row in self.sources.original_rows(found)], [], [], [])
        batches = self.sources.n_pictures / len(found) / (1 if together else distributed.world_size())
        for encoder, wanted in zip(self.encoders, self.wanted, strict=True):
            result = encoder.encode(part.images, self.regions, together, lambda each: self._announce(each * batches))
            check_fingerprint("The concept", wanted, BackboneId(width=result.features.shape[1]))
            earlier = [each.take(result.positions) for each in part.features]
            features = [*earlier, Features(result.features, result.regions)]
            part = Part(result.images, result.digests, features, part.skipped + result.skipped)
        if result.encoded and len(found) == BATCH and not together:
            log.info("%s of %s images so far.", f"{self._done:,}", f"{self.sources.n_pictures:,}")
        return part

    def _announce(self, seconds: float) -> None:
        if seconds > LONG_S and not self._announced:
            self._announced = True
            wait = progress.duration(seconds)
            log.info("Encoding the new images will take about %s. Later searches take seconds.%s", wait, self.advice)
