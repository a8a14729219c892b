"""A value for each image of a library. Many are kept in a temporary file, so their number hardly matters to memory."""

import tempfile
import weakref
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ctx_core.errors import CtxError

IN_MEMORY_BYTES = 1 << 22


class Column:
    """Rows are added batch by batch, and then read as one tensor."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, rows: Tensor) -> None:
        self._last = rows.numpy(force=True)
        try:
            self._file.write(self._last.tobytes())
            self._file.flush()
        except OSError as error:
            raise CtxError(
                f"Cannot write a temporary file ({error.strerror}). Set TMPDIR to another folder."
            ) from error

    @cached_property
    def rows(self) -> Tensor:
        """Those in a file are mapped, so only the ones that are used are loaded."""
        if self._file.tell() > IN_MEMORY_BYTES:
            values: np.ndarray = np.memmap(self._file, self._last.dtype, "c")
        else:
            self._file.seek(0)
            values = np.frombuffer(bytearray(self._file.read()), self._last.dtype)
        return torch.from_numpy(values).view(-1, *self._last.shape[1:])
