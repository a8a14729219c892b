"""From image files to a batch of a network's input: in the calling thread, or in processes that keep a GPU fed."""

import mmap
import multiprocessing
import os
import queue
import random
import signal
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core import distributed
from ctx_core.backbones import Backbone
from ctx_core.errors import CtxError
from ctx_core.images import ImageRef, UnreadableImage
from ctx_core.storage.digests import load_keyed

Job = tuple[bytes, ImageRef]  # a store key, and one image that has it
MOST_PROCESSES = 16
WORTH_STARTING = 256  # images
TASK = 8  # images that a process reads at a time


class Inputs(NamedTuple):
    keys: list[bytes]  # of the images that could be read
    batch: Tensor
    failures: dict[bytes, str]


class Reader:
    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    @contextmanager
    def __call__(self, jobs: Sequence[Job]) -> Iterator[Inputs]:
        """The batch is valid inside the block."""
        read = {key: self.one(key, image) for key, image in jobs}
        good = {key: each for key, each in read.items() if isinstance(each, Tensor)}
        failures = {key: each for key, each in read.items() if isinstance(each, str)}
        yield Inputs(list(good), torch.stack(list(good.values())) if good else torch.empty(0), failures)

    def one(self, key: bytes, image: ImageRef) -> Tensor | str:
        """The input, or why there is none."""
        try:
            picture = load_keyed(key, image, self.backbone.size)
        except UnreadableImage as error:
            return str(error)
        except OSError as error:
            return str(error.strerror)
        return self.backbone.augment(picture, random.Random(key)) if image.view else self.backbone.preprocess(picture)


class ParallelReader(Reader):
    """Forked processes share each batch's images, and write them into memory that is shared with this one.

    Decoders hold Python's lock for a fifth of their time, so threads cannot use more than a few cores.
    """

    def __init__(self, backbone: Backbone, like: Tensor, processes: int, batches: int, batch_size: int) -> None:
        """Up to `batches` threads may call it at once. `like` is one image's input."""
        super().__init__(backbone)
        memory = mmap.mmap(-1, batches * batch_size * like.nbytes)  # unlike /dev/shm, containers do not ration it
        self.slots = torch.frombuffer(memory, dtype=like.dtype).view(batches, batch_size, *like.shape)
        self.free: queue.SimpleQueue[int] = queue.SimpleQueue()
        for slot in range(batches):
            self.free.put(slot)
        fork = multiprocessing.get_context("fork")
        self.pool = ProcessPoolExecutor(processes, fork, _start, (Reader(backbone), self.slots))
        self.pool.submit(int).result()  # forks them all now, before the encoder's threads start
        weakref.finalize(self, self.pool.shutdown, wait=False, cancel_futures=True)

    @contextmanager
    def __call__(self, jobs: Sequence[Job]) -> Iterator[Inputs]:
        if any(image.content or image.time is not None for _, image in jobs):  # these live in this process
            with super().__call__(jobs) as inputs:
                yield inputs
            return
        slot = self.free.get()
        try:
            tasks = [self.pool.submit(_read, jobs[row : row + TASK], slot, row) for row in range(0, len(jobs), TASK)]
            failures = {key: reason for task in tasks for key, reason in task.result().items()}
            rows = [row for row, (key, _) in enumerate(jobs) if key not in failures]
            batch = self.slots[slot, rows] if failures else self.slots[slot, : len(jobs)]
            yield Inputs([jobs[row][0] for row in rows], batch, failures)
        except BrokenExecutor as error:
            raise CtxError(f"A process that was reading images near {jobs[0][1].path} was killed.") from error
        finally:
            self.free.put(slot)


def reading_processes(device: torch.device, images: int) -> int:
    """How many pay. On a CPU none do, as each core decodes for its own batch. CTX_READERS overrides it."""
    if sys.platform != "linux" or images < WORTH_STARTING or multiprocessing.current_process().daemon:
        return 0
    if (wanted := os.environ.get("CTX_READERS", "")).isdecimal():
        return int(wanted)
    return 0 if device.type == "cpu" else min(MOST_PROCESSES, len(os.sched_getaffinity(0)) // distributed.world_size())


_worker: tuple[Reader, Tensor]


def _start(reader: Reader, slots: Tensor) -> None:
    global _worker
    _worker = reader, slots
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


def _read(jobs: Sequence[Job], slot: int, first: int) -> dict[bytes, str]:
    (reader, slots), failures = _worker, {}
    for row, (key, image) in enumerate(jobs, first):
        if isinstance(result := reader.one(key, image), str):
            failures[key] = result
        else:
            slots[slot, row] = result
    return failures
