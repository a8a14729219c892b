"""This process's place under `torchrun`. Alone, it is rank 0 of 1."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import Any, TypeVar

from ctx_core.batching import in_batches

T = TypeVar("T")
Job = TypeVar("Job")
PATIENCE = timedelta(hours=6)  # a slow CPU may encode a batch for longer than torch would wait


def rank() -> int:
    """This process's number among all, from 0."""
    return int(os.environ.get("RANK", 0)) if world_size() > 1 else 0


def local_rank() -> int:
    """This process's number on its own machine, from 0."""
    return int(os.environ.get("LOCAL_RANK", 0))


def world_size() -> int:
    """How many processes there are."""
    return int(os.environ.get("WORLD_SIZE", 1))


def connect() -> None:
    """Joins the other processes, once: gloo for tensors on the CPU, NCCL for those on a GPU."""
    import torch.distributed as dist

    if world_size() > 1 and not dist.is_initialized():
        from torch import cuda

        dist.init_process_group("cpu:gloo,cuda:nccl" if cuda.is_available() else "gloo", timeout=PATIENCE)
        atexit.register(dist.destroy_process_group)


def gather(value: T) -> list[T]:
    """Every rank's `value`, in the order of the ranks."""
    if world_size() == 1:
        return [value]
    import torch.distributed as dist

    connect()
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def from_first_rank(value: T) -> T:
    """Rank 0's `value`, on every rank."""
    return gather(value if rank() == 0 else None)[0]  # type: ignore[return-value]


def in_turns(work: Callable[[Job], T], jobs: Iterable[Job]) -> Iterator[T]:
    """`map(work, jobs)` on every rank, each of which does only its share. All must have the same jobs."""
    for turn in in_batches(jobs, world_size()):
        for results in gather([work(job) for job in turn[rank() : rank() + 1]]):
            yield from results
