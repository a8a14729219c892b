"""What a search asks of every image, for a CPU: matrix products of which only the largest entries are kept."""

import torch
from torch import Tensor

from ctx_ops import kernels, launcher
from ctx_ops.operators import is_plain_cpu


def nearest(queries: Tensor, keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` highest dot products [N,count] of finite queries [N,K] with keys [M,K], and those keys' rows."""
    if queries.ndim != 2 or keys.shape[1:] != queries.shape[1:] or not 0 < count <= len(keys):
        raise ValueError(f"cannot find {count} of keys {list(keys.shape)} for queries {list(queries.shape)}")
    if not _suit_a_kernel(queries, keys):
        scores, rows = (queries @ keys.T).topk(count)
        return scores, rows
    scores, rows = queries.new_empty(len(queries), count), queries.new_empty(len(queries), count, dtype=torch.int64)
    launcher.launch(kernels.NEAREST, False, queries, (len(queries), *keys.shape, count, queries, keys, scores, rows))
    return scores, rows


def best_readings(levels: Tensor, steps: Tensor, directions: Tensor) -> Tensor:
    """[N,K]: the highest dot product of each of directions [K,C] with R vectors, int8 levels [N,R,C] x steps [N,R]."""
    if directions.ndim != 2 or steps.ndim != 2 or levels.shape != (*steps.shape, directions.shape[1]):
        raise ValueError(
            f"expected [N,R,C], [N,R] and [K,C], not {[list(x.shape) for x in (levels, steps, directions)]}"
        )
    if not (levels.dtype == torch.int8 and is_plain_cpu(levels) and _suit_a_kernel(steps, directions)):
        return (levels * steps[..., None] @ directions.T).amax(1)
    out = steps.new_empty(len(steps), len(directions))
    launcher.launch(
        kernels.BEST_READINGS, False, steps, (*levels.shape, len(directions), levels, steps, directions, out)
    )
    return out


def _suit_a_kernel(*operands: Tensor) -> bool:
    return all(is_plain_cpu(x) and x.dtype == torch.float32 and x.numel() and not x.requires_grad for x in operands)
