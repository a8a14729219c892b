"""The store's rows as tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ctx_core.errors import CtxError
from ctx_core.storage.store import store_path


def stacked(rows: Sequence[bytes]) -> Tensor:
    """Features [N, D] from their float32 bytes."""
    features = stacked_bytes(rows, len(rows[0]) // 4 * 4).view(torch.float32)
    if features.sum().isnan():
        raise _damaged()
    return features


def stacked_bytes(rows: Sequence[bytes], length: int) -> Tensor:
    """[N, length] bytes."""
    if set(map(len, rows)) != {length}:
        raise _damaged()
    return torch.from_numpy(np.frombuffer(bytearray().join(rows), np.uint8)).view(len(rows), length)


def _damaged() -> CtxError:
    return CtxError(f"The feature store {store_path()} holds damaged features. `clear_store()` starts it anew.")
