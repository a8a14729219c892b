"""The processes that prepare images ahead of the training step."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from ctx_core import Backbone, CtxError, Runtime, distributed

LIGHT_BATCH = 64
Item = TypeVar("Item")


def spare_cores(backbone: Backbone, runtime: Runtime) -> int:
    """How many workers pay. On a CPU they do only for the lightest encoders, where preparing is a third of the work."""
    if runtime.device.type == "cpu":
        return (torch.get_num_threads() + 1) // 3 if backbone.batch_size >= LIGHT_BATCH else 0
    return min(16, max(1, (os.cpu_count() or 1) // distributed.world_size() - 1))


@contextmanager
def sharing_cores(workers: int) -> Iterator[None]:
    """Leaves a core to each worker. OpenCV's own threads only slow down pictures this small."""
    ours, opencvs = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(max(1, ours - workers))
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        torch.set_num_threads(ours)
        cv2.setNumThreads(opencvs)


def prepared(make: Callable[[int], Item], indices: range, workers: int) -> Iterator[Item]:
    """`map(make, indices)`, made ahead of time by `workers` processes, or by this one if that is 0."""
    if not workers:
        yield from map(make, indices)
        return
    # With a generator of its own, so that starting it draws nothing from the step's random numbers.
    loader = DataLoader(
        _Made(make), None, sampler=indices, num_workers=workers, worker_init_fn=_one_thread, generator=torch.Generator()
    )
    for item in loader:
        if isinstance(item, CtxError):
            raise item
        yield item


class _Made(Dataset[Any], Generic[Item]):
    def __init__(self, make: Callable[[int], Item]) -> None:
        self.make = make

    def __getitem__(self, index: int) -> Item | CtxError:
        try:
            return self.make(index)
        except CtxError as error:  # Raised here, its message would gain the worker's traceback.
            return error


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(1)
