"""Turns image files into features, through the store."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctx_core import distributed, progress
from ctx_core.backbones import Backbone
from ctx_core.errors import CtxError
from ctx_core.features.workers import map_on_cores
from ctx_core.images import ImageRef, Skipped, UnreadableImage, decode_image
from ctx_core.runtime import Runtime, keep_freed_memory
from ctx_core.storage.digests import digest_of, digest_of_open_file, image_keys, key_digest
from ctx_core.storage.store import DECODING, FeatureStore, Space, store_path

SAVE_EVERY_S = 1.0
GPU_BATCH = 64
Job = tuple[bytes, ImageRef]  # a store key, and one image that has it
Outcome = tuple[dict[bytes, bytes], dict[bytes, str]]  # by key: float32 vectors, and reasons for failure


@dataclass
class Encoded:
    """The images that could be read, in the order given."""

    features: Tensor  # [N, D] fp32, on the CPU
    images: list[ImageRef]
    digests: list[bytes]  # equal for images of equal content
    positions: list[int]  # where each stood in the request
    skipped: list[Skipped]
    encoded: int  # how many went through the network; the rest were stored or repeated


class CachedBackbone:
    """A frozen backbone behind the feature store. Its weights are loaded only if some image is new."""

    def __init__(self, backbone: Backbone, runtime: Runtime) -> None:
        if not backbone.pretrained:
            raise CtxError(f"{backbone.name} has no trained weights. Train it, and give that run as `backbone`.")
        self.backbone, self.runtime = backbone, runtime
        identity = digest_of(f"{backbone.store_key()} {runtime.precision} {DECODING}".encode())[:8]
        self.space = Space(identity, f"{backbone.name} ({runtime.precision})".encode(errors="replace").decode())
        self._network: Callable[[Tensor], Tensor] | None = None
        self._loading = threading.Lock()

    def encode(self, images: Sequence[ImageRef]) -> Encoded:
        """Under `torchrun`, all ranks make the same call and share the work."""
        with FeatureStore() as store:
            return self._encode(images, store, keep=True)

    def encode_once(self, images: Sequence[ImageRef]) -> Encoded:
        """For views that will never recur: on this rank alone, quietly, and keeping nothing."""
        with FeatureStore() as store:
            return self._encode(images, store, keep=False)

    def forward(self, inputs: Tensor) -> Tensor:
        """Features [N, D] on the CPU, for a batch of preprocessed images."""
        network = self._loaded()
        with torch.no_grad(), self.runtime.autocast():
            features = network(inputs.to(self.runtime.device)).float().cpu()
        if features.ndim != 2 or len(features) != len(inputs):
            raise CtxError(f"{self.backbone.name} gave {list(features.shape)} for {len(inputs)} images, not [N, D].")
        if not features.isfinite().all():
            raise CtxError(f"{self.backbone.name} gave NaN or infinite features. Try `precision='fp32'`.")
        return features

    def _loaded(self) -> Callable[[Tensor], Tensor]:
        with self._loading:
            if self._network is None:
                keep_freed_memory()
                module = self.backbone.module().eval().requires_grad_(False).to(self.runtime.device)
                self._network = self.backbone.accelerate(module, self.runtime)
            return self._network

    def _encode(self, images: Sequence[ImageRef], store: FeatureStore, keep: bool) -> Encoded:
        keys = image_keys(images, store)
        distinct = {key: image for key, image in zip(keys, images, strict=True) if isinstance(key, bytes)}
        rank, ranks = (distributed.rank(), distributed.world_size()) if keep else (0, 1)
        mine = list(distinct)[rank::ranks]
        vectors = store.vectors(self.space, mine) if keep else {}
        new, failures = self._compute([(k, distinct[k]) for k in mine if k not in vectors], store if keep else None)
        vectors |= new
        encoded = len(new)
        if ranks > 1:
            parts = distributed.gather((vectors, failures, encoded))
            vectors = {key: vector for part in parts for key, vector in part[0].items()}
            failures = {key: reason for part in parts for key, reason in part[1].items()}
            encoded = sum(part[2] for part in parts)

        result = Encoded(torch.empty(0, 0), [], [], [], [], encoded)
        rows = []
        for position, (key, image) in enumerate(zip(keys, images, strict=True)):
            if isinstance(key, OSError):
                result.skipped.append(Skipped(image.path, str(key.strerror)))
            elif key in failures:
                result.skipped.append(Skipped(image.path, failures[key]))
            else:
                rows.append(vectors[key])
                result.images.append(image)
                result.digests.append(key_digest(key))
                result.positions.append(position)
        if rows:
            result.features = _matrix(rows)
        return result

    def _compute(self, jobs: list[Job], store: FeatureStore | None) -> Outcome:
        vectors: dict[bytes, bytes] = {}
        failures: dict[bytes, str] = {}
        if not jobs:
            return vectors, failures
        size = self.backbone.batch_size if self.runtime.device.type == "cpu" else GPU_BATCH
        batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        unsaved: dict[bytes, bytes] = {}
        saved_at = time.monotonic()
        try:
            with (
                progress.track(f"Encoding with {self.backbone.name}", len(jobs), shown=store is not None) as advance,
                closing(map_on_cores(self._encode_batch, batches)) as outcomes,
            ):
                for done, failed in outcomes:
                    vectors |= done
                    unsaved |= done
                    failures |= failed
                    advance(len(done) + len(failed))
                    if store and time.monotonic() - saved_at > SAVE_EVERY_S:
                        store.add_vectors(self.space, unsaved)
                        unsaved, saved_at = {}, time.monotonic()
        finally:
            if store and unsaved:
                store.add_vectors(self.space, unsaved)
        return vectors, failures

    def _encode_batch(self, jobs: list[Job]) -> Outcome:
        inputs, failures = {}, {}
        for key, image in jobs:
            try:
                inputs[key] = self._prepare(key, image)
            except UnreadableImage as error:
                failures[key] = str(error)
            except OSError as error:
                failures[key] = str(error.strerror)
        features = self.forward(torch.stack(list(inputs.values()))) if inputs else torch.empty(0)
        return {key: row.numpy().tobytes() for key, row in zip(inputs, features, strict=True)}, failures

    def _prepare(self, key: bytes, image: ImageRef) -> Tensor:
        with image.open() as file:
            picture = decode_image(file, image.box, self.backbone.size)
            file.seek(0)
            if not key.startswith(digest_of_open_file(file)):
                raise UnreadableImage("changed while it was being read")
        return self.backbone.augment(picture, random.Random(key)) if image.view else self.backbone.preprocess(picture)


def _matrix(rows: list[bytes]) -> Tensor:
    if len(set(map(len, rows))) == 1 and len(rows[0]) % 4 == 0:
        features = torch.from_numpy(np.frombuffer(bytearray().join(rows), np.float32)).view(len(rows), -1)
        if not features.sum().isnan():
            return features
    raise CtxError(f"The feature store {store_path()} holds damaged features. `clear_store()` starts it anew.")
