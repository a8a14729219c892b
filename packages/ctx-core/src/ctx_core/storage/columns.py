"""A value for each image of a library, kept in a temporary file so that their number does not matter to memory."""

import tempfile
import weakref

import numpy as np
import torch
from torch import Tensor


class Column:
    """Rows are added batch by batch, and then read as one tensor."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, rows: Tensor) -> None:
        self._last = rows.numpy()
        self._file.write(self._last.tobytes())

    def read(self) -> Tensor:
        """Mapped, so only the rows that are used are loaded."""
        self._file.flush()
        return torch.from_numpy(np.memmap(self._file, self._last.dtype, "c")).view(-1, *self._last.shape[1:])
