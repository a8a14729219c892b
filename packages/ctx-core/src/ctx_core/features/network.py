"""A frozen backbone at work: from image files to the bytes of their features, a batch at a time."""

import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.batching import in_batches
from ctx_core.errors import CtxError
from ctx_core.features.reading import Job, ParallelReader, Reader, reading_processes
from ctx_core.features.workers import map_on_cores
from ctx_core.regions import RegionLayout
from ctx_core.runtime import Runtime, keep_freed_memory

GPU_BATCH = 64
FED_THREADS = 4  # while one batch is in the network, others are being read or packed


@dataclass
class Outcome:
    """By key: the bytes of vectors and of regions, and reasons for failure."""

    vectors: dict[bytes, bytes] = field(default_factory=dict)
    regions: dict[bytes, bytes] = field(default_factory=dict)
    failures: dict[bytes, str] = field(default_factory=dict)
    encoded: int = 0

    @staticmethod
    def join(parts: Sequence["Outcome"]) -> "Outcome":
        """Into the first."""
        for part in parts[1:]:
            parts[0].update(part)
        return parts[0]

    def update(self, other: "Outcome", regions: bool = True) -> None:
        self.vectors |= other.vectors
        self.regions |= other.regions if regions else {}
        self.failures |= other.failures
        self.encoded += other.encoded


class Network:
    """Its weights are loaded on first use."""

    def __init__(self, backbone: Backbone, layout: RegionLayout | None, runtime: Runtime) -> None:
        self.backbone, self.layout, self.runtime = backbone, layout, runtime
        self.batch_size = backbone.batch_size if runtime.device.type == "cpu" else GPU_BATCH
        self._network: Callable[[Tensor], Tensor] | None = None
        self._loading = threading.Lock()
        self._reader = Reader(backbone)

    def encode(self, jobs: list[Job]) -> Generator[Outcome, None, None]:
        batches = list(in_batches(jobs, self.batch_size))
        return map_on_cores(self._encode_batch, batches, self._start_readers(jobs))

    def __call__(self, inputs: Tensor) -> Tensor:
        """[N, 1 + R, D] on the device."""
        network, name = self._loaded(), self.backbone.name
        with torch.no_grad(), self.runtime.autocast():
            features = network(inputs.to(self.runtime.device)).float()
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

    def _start_readers(self, jobs: list[Job]) -> int | None:
        """Starts processes where they pay, and then says how many threads they feed."""
        if type(self._reader) is Reader and (processes := reading_processes(self.runtime.device, len(jobs))):
            first = (self._reader.one(*job) for job in jobs[: self.batch_size])
            if (like := next((each for each in first if isinstance(each, Tensor)), None)) is not None:
                self._reader = ParallelReader(self.backbone, like, processes, FED_THREADS, self.batch_size)
        return None if type(self._reader) is Reader else FED_THREADS

    def _encode_batch(self, jobs: list[Job]) -> Outcome:
        with self._reader(jobs) as (keys, inputs, failures):
            if not keys:
                return Outcome(failures=failures)
            features = self(inputs)
            outcome = Outcome(_by_key(keys, features[:, 0]), {}, failures, len(keys))
            if self.layout:
                regions = _by_key(keys, self.layout.compress(features[:, 1:]).packed())
                outcome.regions = {key: regions[key] for key, image in jobs if key in regions and not image.view}
        return outcome


def _by_key(keys: list[bytes], rows: Tensor) -> dict[bytes, bytes]:
    return {key: row.tobytes() for key, row in zip(keys, rows.numpy(force=True), strict=True)}
