"""Turns image files into features, through the store."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ctx_core import distributed, progress
from ctx_core.backbones import Backbone
from ctx_core.errors import CtxError
from ctx_core.features.workers import map_on_cores
from ctx_core.images import ImageRef, Skipped, UnreadableImage
from ctx_core.regions import Regions
from ctx_core.runtime import Runtime, keep_freed_memory
from ctx_core.storage.digests import digest_of, image_keys, key_digest, load_keyed
from ctx_core.storage.rows import stacked, stacked_bytes
from ctx_core.storage.store import DECODING, FeatureStore, Space

SAVE_EVERY_S = 1.0
GPU_BATCH = 64
Job = tuple[bytes, ImageRef]  # a store key, and one image that has it


@dataclass
class Outcome:
    """By key: the bytes of vectors and of regions, and reasons for failure."""

    vectors: dict[bytes, bytes] = field(default_factory=dict)
    regions: dict[bytes, bytes] = field(default_factory=dict)
    failures: dict[bytes, str] = field(default_factory=dict)

    def update(self, other: "Outcome", regions: bool = True) -> None:
        self.vectors |= other.vectors
        self.regions |= other.regions if regions else {}
        self.failures |= other.failures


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
        self._network: Callable[[Tensor], Tensor] | None = None
        self._loading = threading.Lock()

    def encode(self, images: Sequence[ImageRef], regions: bool = False) -> Encoded:
        """Under `torchrun`, all ranks make the same call and share the work.

        Regions come from the same pass, and are stored even if they are not asked for, except of augmented views.
        """
        with FeatureStore() as store:
            return self._encode(images, store, keep=True, regions=regions and self.layout is not None)

    def encode_once(self, images: Sequence[ImageRef]) -> Encoded:
        """For views that will never recur: on this rank alone, quietly, and keeping nothing."""
        with FeatureStore() as store:
            return self._encode(images, store, keep=False, regions=False)

    def forward(self, inputs: Tensor) -> Tensor:
        """Features [N, D] on the CPU, for a batch of preprocessed images."""
        return self._forward(inputs)[:, 0]

    def _forward(self, inputs: Tensor) -> Tensor:
        """[N, 1 + R, D]"""
        network, name = self._loaded(), self.backbone.name
        with torch.no_grad(), self.runtime.autocast():
            features = network(inputs.to(self.runtime.device)).float().cpu()
        rows = [1 + len(self.layout.boxes)] if self.layout else []
        if list(features.shape[:-1]) != [len(inputs), *rows]:
            wanted = ", ".join(map(str, ["N", *rows, "D"]))
            raise CtxError(f"{name} gave {list(features.shape)} for {len(inputs)} images, not [{wanted}].")
        if not features.isfinite().all():
            raise CtxError(f"{name} gave NaN or infinite features. Try `precision='fp32'`.")
        return features if self.layout else features[:, None]

    def _loaded(self) -> Callable[[Tensor], Tensor]:
        with self._loading:
            if self._network is None:
                keep_freed_memory()
                module = self.backbone.region_module() if self.layout else self.backbone.module()
                module = module.eval().requires_grad_(False).to(self.runtime.device)
                self._network = self.backbone.accelerate(module, self.runtime)
            return self._network

    def _encode(self, images: Sequence[ImageRef], store: FeatureStore, keep: bool, regions: bool) -> Encoded:
        keys = image_keys(images, store)
        distinct = {key: image for key, image in zip(keys, images, strict=True) if isinstance(key, bytes)}
        rank, ranks = (distributed.rank(), distributed.world_size()) if keep else (0, 1)
        mine = list(distinct)[rank::ranks]
        found = Outcome(store.vectors(self.space, mine) if keep else {})
        found.regions = store.vectors(self.region_space, mine) if regions else {}
        missing = [key for key in mine if key not in found.vectors or (regions and key not in found.regions)]
        new = self._compute([(key, distinct[key]) for key in missing], store if keep else None, regions)
        found.update(new)
        encoded = len(new.vectors)
        if ranks > 1:
            parts = distributed.gather((found, encoded))
            found, encoded = Outcome(), sum(count for _, count in parts)
            for part, _ in parts:
                found.update(part)

        result, kept = Encoded(torch.empty(0, 0), [], [], [], [], encoded), []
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
        if kept:
            result.features = stacked([found.vectors[key] for key in kept])
        if kept and regions and self.layout and all(key in found.regions for key in kept):
            rows = [found.regions[key] for key in kept]
            result.regions = self.layout.unpack(stacked_bytes(rows, self.layout.bytes_per_image))
        return result

    def _compute(self, jobs: list[Job], store: FeatureStore | None, regions: bool) -> Outcome:
        computed, unsaved, saved_at = Outcome(), Outcome(), time.monotonic()
        if not jobs:
            return computed
        size = self.backbone.batch_size if self.runtime.device.type == "cpu" else GPU_BATCH
        batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        try:
            with (
                progress.track(f"Encoding with {self.backbone.name}", len(jobs), shown=store is not None) as advance,
                closing(map_on_cores(self._encode_batch, batches)) as outcomes,
            ):
                for outcome in outcomes:
                    computed.update(outcome, regions)
                    unsaved.update(outcome, store is not None)
                    advance(len(outcome.vectors) + len(outcome.failures))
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

    def _encode_batch(self, jobs: list[Job]) -> Outcome:
        inputs, outcome = {}, Outcome()
        for key, image in jobs:
            try:
                inputs[key] = self._prepare(key, image)
            except UnreadableImage as error:
                outcome.failures[key] = str(error)
            except OSError as error:
                outcome.failures[key] = str(error.strerror)
        if not inputs:
            return outcome
        features = self._forward(torch.stack(list(inputs.values())))
        outcome.vectors = {key: row.numpy().tobytes() for key, row in zip(inputs, features[:, 0], strict=True)}
        if self.layout:
            views, packed = {key for key, image in jobs if image.view}, self.layout.compress(features[:, 1:]).packed()
            rows = zip(inputs, packed, strict=True)
            outcome.regions = {key: row.numpy().tobytes() for key, row in rows if key not in views}
        return outcome

    def _prepare(self, key: bytes, image: ImageRef) -> Tensor:
        picture = load_keyed(key, image, self.backbone.size)
        return self.backbone.augment(picture, random.Random(key)) if image.view else self.backbone.preprocess(picture)
