"""Runs batches on one thread a core."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Batch = TypeVar("Batch")
Result = TypeVar("Result")


def map_on_cores(
    work: Callable[[Batch], Result], batches: Sequence[Batch], threads: int | None = None
) -> Generator[Result, None, None]:
    """`map(work, batches)`, with each core, or each of `threads`, on a batch of its own.

    One core decodes while another encodes, and none waits at the end of a layer for the others.
    """
    cores = torch.get_num_threads()
    workers = max(1, min(threads or cores, len(batches)))
    pool = ThreadPoolExecutor(workers, initializer=_use_threads, initargs=(max(1, cores // workers),))
    submitted = (pool.submit(work, batch) for batch in batches)
    try:
        running = deque(itertools.islice(submitted, 2 * workers))
        while running:
            result = running.popleft().result()
            running.extend(itertools.islice(submitted, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # torch sets a new thread's count on first use, which would undo ours
    torch.set_num_threads(count)
