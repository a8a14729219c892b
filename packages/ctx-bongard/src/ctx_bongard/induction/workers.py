"""Measures pages in other processes. Perception is many small steps of Python, which threads would take in turns."""

import io
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ctx_bongard.induction.perception.drawing import Drawing
from ctx_bongard.induction.perception.raster import SIDE
from ctx_bongard.induction.vocabulary.measurements import measure, measurements

Measurer = Callable[[np.ndarray], np.ndarray]
WORTH_STARTING = 100  # pages; fewer are done before a process is up
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


def measure_pages(pages: np.ndarray) -> np.ndarray:
    """Features [N, D] of ink [N, SIDE, SIDE]."""
    return np.stack([measure(Drawing(page)) for page in pages])


class Workers:
    """`measure_pages`, by a process for each calling thread once there are several threads and many pages."""

    def __init__(self) -> None:
        self.threads: set[int] = set()
        self.pages, self.own = 0, threading.local()

    def __call__(self, pages: np.ndarray) -> np.ndarray:
        self.threads.add(threading.get_ident())
        self.pages += len(pages)
        if len(self.threads) > 1 and self.pages > WORTH_STARTING:
            with suppress(OSError, EOFError):  # If the worker failed for a reason, it will now be raised here.
                if "worker" not in vars(self.own):
                    self.own.worker = Worker()
                return np.asarray(self.own.worker(pages))
        return measure_pages(pages)


class Worker:
    """A process that runs this module. It ends when this object goes, or when its parent does."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **ONE_THREAD, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        weakref.finalize(self, self.process.communicate)

    def __call__(self, pages: np.ndarray) -> np.ndarray:
        ask, answer = self.process.stdin, self.process.stdout
        assert ask and isinstance(answer, io.BufferedReader)
        features = np.empty((len(pages), len(measurements())), np.float32)
        for page, row in zip(pages, features, strict=True):
            ask.write(page.tobytes())
            ask.flush()
            if answer.readinto(row.data) < row.nbytes:
                raise EOFError
        return features


if __name__ == "__main__":
    while received := sys.stdin.buffer.read(SIDE * SIDE):
        sys.stdout.buffer.write(measure_pages(np.frombuffer(received, np.uint8).reshape(1, SIDE, SIDE)).tobytes())
        sys.stdout.buffer.flush()
