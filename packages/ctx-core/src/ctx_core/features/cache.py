"""Turns image files into features, through the store."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import torch
from torch import Tensor

from ctx_core import distributed, progress
from ctx_core.backbones import Backbone
from ctx_core.errors import CtxError
from ctx_core.features.network import Network, Outcome
from ctx_core.features.reading import Job
from ctx_core.images import ImageRef, Skipped
from ctx_core.regions import Features, Regions
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import digest_of, image_keys, key_digest
from ctx_core.storage.rows import stacked, stacked_bytes
from ctx_core.storage.store import DECODING, FeatureStore, Space

SAVE_EVERY_S = 1.0
Forecast = Callable[[float], None]  # is told, once and early, how many seconds a call will take


@dataclass
class Encoded:
    """The images that could be read, in the order given."""

    features: Tensor  # [N, D] fp32, on the CPU
    images: list[ImageRef]
    digests: list[bytes]  # equal for images of equal content
    positions: list[int]  # where each stood in the request
    skipped: list[Skipped]
    encoded: int  # how many went through the network; the rest were stored or repeated
    regions: Regions | None = None  # if they were asked for, and the backbone has them


class CachedBackbone:
    """A frozen backbone behind the feature store. Its weights are loaded only if some image is new."""

    def __init__(self, backbone: Backbone, runtime: Runtime) -> None:
        if not backbone.pretrained:
            raise CtxError(f"{backbone.name} has no trained weights. Train it, and give that run as `backbone`.")
        self.backbone, self.runtime, self.layout = backbone, runtime, backbone.region_layout()
        identity = digest_of(f"{backbone.store_key()} {runtime.precision} {DECODING}".encode())[:8]
        self.space = Space.named(identity, f"{backbone.name} ({runtime.precision})")
        layout_key = self.layout.key if self.layout else ""
        self.region_space = Space(digest_of(identity + layout_key.encode())[:8], f"{self.space.name} regions")
        self.network = Network(backbone, self.layout, runtime)

    def encode(
        self, images: Sequence[ImageRef], regions: bool = False, together: bool = True, forecast: Forecast | None = None
    ) -> Encoded:
        """Under `torchrun`, all ranks make the same call and share the work, unless it is not made `together`.

        Regions come from the same pass, and are stored even if they are not asked for, except of augmented views.
        """

        def find(jobs: list[Job], store: FeatureStore, regions: bool) -> Outcome:
            found = self._stored([key for key, _ in jobs], store, regions)
            missing = [job for job in jobs if job[0] not in found.vectors]
            return Outcome.join([found, self._compute(missing, store, regions, forecast)])

        return self._gathered(images, regions, together, find)

    def stored(self, images: Sequence[ImageRef], regions: bool = False) -> Encoded:
        """As `encode`, but it skips whatever is not in the store."""

        def find(jobs: list[Job], store: FeatureStore, regions: bool) -> Outcome:
            found = self._stored([key for key, _ in jobs], store, regions)
            found.failures = {key: "not encoded yet" for key, _ in jobs if key not in found.vectors}
            return found

        return self._gathered(images, regions, True, find)

    def recall(self, digests: Sequence[bytes]) -> tuple[list[bytes], Features]:
        """The digests of whole images that the store holds with any regions, and their features. It needs no file."""
        with FeatureStore() as store:
            found = self._stored(digests, store, self.layout is not None)
        held = [digest for digest in digests if digest in found.vectors]
        return held, self._features(found, held, True)

    def encode_once(self, images: Sequence[ImageRef]) -> Encoded:
        """For views that will never recur: on this rank alone, quietly, and keeping nothing."""
        with FeatureStore() as store:
            keys = image_keys(images, store)
        return self._in_order(images, keys, self._compute(_distinct(keys, images), None, False, None), False)

    def forward(self, inputs: Tensor) -> Tensor:
        """Features [N, D] on the CPU, for a batch of preprocessed images."""
        return self.network(inputs)[:, 0].cpu()

    def _stored(self, keys: Sequence[bytes], store: FeatureStore, regions: bool) -> Outcome:
        """If `regions` are wanted, a vector without them does not count."""
        if not regions:
            return Outcome(store.vectors(self.space, keys))
        packed = store.vectors(self.region_space, keys)
        return Outcome(store.vectors(self.space, list(packed)), packed)

    def _gathered(
        self,
        images: Sequence[ImageRef],
        regions: bool,
        together: bool,
        find: Callable[[list[Job], FeatureStore, bool], Outcome],
    ) -> Encoded:
        regions = regions and self.layout is not None
        with FeatureStore() as store:
            keys = image_keys(images, store)
            jobs = _distinct(keys, images)
            found = find(jobs[distributed.rank() :: distributed.world_size()] if together else jobs, store, regions)
        return self._in_order(images, keys, Outcome.join(distributed.gather(found)) if together else found, regions)

    def _in_order(
        self, images: Sequence[ImageRef], keys: list[bytes | OSError], found: Outcome, regions: bool
    ) -> Encoded:
        result, kept = Encoded(torch.empty(0, 0), [], [], [], [], found.encoded), []
        for position, (key, image) in enumerate(zip(keys, images, strict=True)):
            if isinstance(key, OSError):
                result.skipped.append(Skipped(image.path, str(key.strerror)))
            elif key in found.failures:
                result.skipped.append(Skipped(image.path, found.failures[key]))
            else:
                kept.append(key)
                result.images.append(image)
                result.digests.append(key_digest(key))
                result.positions.append(position)
        result.features, result.regions = self._features(found, kept, regions)
        return result

    def _features(self, found: Outcome, keys: list[bytes], regions: bool) -> Features:
        vectors = stacked([found.vectors[key] for key in keys]) if keys else torch.empty(0, 0)
        if not (keys and regions and self.layout and all(key in found.regions for key in keys)):
            return Features(vectors)
        packed = stacked_bytes([found.regions[key] for key in keys], self.layout.bytes_per_image)
        return Features(vectors, self.layout.unpack(packed))

    def _compute(
        self, jobs: list[Job], store: FeatureStore | None, regions: bool, forecast: Forecast | None
    ) -> Outcome:
        computed, unsaved, saved_at = Outcome(), Outcome(), time.monotonic()
        if not jobs:
            return computed
        running, pace = self.network.encode(jobs), progress.Pace(len(jobs))
        try:
            with (
                progress.track(f"Encoding with {self.backbone.name}", len(jobs), shown=store is not None) as advance,
                closing(running) as outcomes,
            ):
                for outcome in outcomes:
                    computed.update(outcome, regions)
                    unsaved.update(outcome, store is not None)
                    advance(count := outcome.encoded + len(outcome.failures))
                    if forecast and (seconds := pace.forecast(count)):
                        forecast(seconds)
                    if store and time.monotonic() - saved_at > SAVE_EVERY_S:
                        self._save(unsaved, store)
                        unsaved, saved_at = Outcome(), time.monotonic()
        finally:
            if store:
                self._save(unsaved, store)
        return computed

    def _save(self, outcome: Outcome, store: FeatureStore) -> None:
        for space, rows in ((self.space, outcome.vectors), (self.region_space, outcome.regions)):
            if rows:
                store.add_vectors(space, rows)


def _distinct(keys: list[bytes | OSError], images: Sequence[ImageRef]) -> list[Job]:
    return list({key: image for key, image in zip(keys, images, strict=True) if isinstance(key, bytes)}.items())
