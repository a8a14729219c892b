"""Linear algebra on batches of episodes."""

import torch
from torch import Tensor
from torch.nn import functional as F

import ctx_ops

MANY = 1200  # rows from which an episode takes the shortcuts below
BLOCK, MEASURED = 256, 128  # columns that are then computed at a time; rows that stand for the rest


def invert(matrix: Tensor) -> Tensor:
    """Of positive definite matrices. Nothing is read back from the device."""
    factor = torch.linalg.cholesky_ex(matrix).L
    root = torch.linalg.solve_triangular(factor, torch.eye(matrix.shape[-1], device=matrix.device), upper=False)
    return root.mT @ root


def products(a: Tensor, b: Tensor) -> Tensor:
    """a b' for a [B, M, D] and b [B, N, D] or [N, D]. One large episode on a CPU takes 16-bit integers."""
    is_large = len(a) == 1 and min(a.shape[1], b.shape[-2]) >= BLOCK and max(a.shape[1], b.shape[-2]) >= MANY
    return Projection(b.flatten(0, -2).T)(a) if is_large else a @ b.mT


class Projection:
    """x [..., K] times a matrix [K, N] that is worth preparing. A CPU multiplies in 16-bit integers."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix, self._rounded = matrix, ctx_ops.Int16Matrix(matrix) if _suits_integers(matrix) else None

    def __call__(self, x: Tensor) -> Tensor:
        return self._rounded.product(x) if self._rounded and _suits_integers(x) else x @ self.matrix


def _suits_integers(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32 and not x.requires_grad and ctx_ops.cpu_precision() != "fp32"


def solve_with_diagonal(matrix: Tensor, targets: Tensor, member: Tensor) -> tuple[Tensor, Tensor]:
    """targets [B, T, S] times the inverse of a positive definite matrix, given by its lower triangle; and its diagonal.

    With many rows, the diagonal is measured on some of each class in `member` [B, C, S], and a class gets their mean.
    The matrix is then overwritten.
    """
    if (size := matrix.shape[-1]) < MANY:
        inverse = invert(matrix)
        return targets @ inverse, inverse.diagonal(dim1=1, dim2=2)
    factor = _cholesky_in_place(matrix)
    rank = (member.cumsum(-1) / member.sum(-1, keepdim=True).clamp_min(1).sqrt() * member).sum(1)
    picked = F.one_hot(rank.where(member.any(1), torch.inf).topk(MEASURED, largest=False).indices, size).to(matrix)
    forward = torch.linalg.solve_triangular(factor, torch.cat([targets, picked], 1).mT, upper=False)
    solved, measured = forward.split([targets.shape[1], MEASURED], 2)
    means = F.normalize(member @ picked.mT, p=1, dim=2) @ measured.square().sum(1)[..., None]  # [B, C, 1]
    solved = torch.linalg.solve_triangular(factor.mT, solved, upper=True).mT
    return solved, (means * member).sum(1).where(member.any(1), 1)


def _cholesky_in_place(matrix: Tensor) -> Tensor:
    """A block of columns at a time, so that nearly all the work is `products`."""
    for start in range(0, matrix.shape[-1], BLOCK):
        done, columns = matrix[:, start:, :start], matrix[:, start:, start : start + BLOCK]
        left = columns - products(done, done[:, :BLOCK])
        corner = torch.linalg.cholesky_ex(left[:, :BLOCK]).L
        columns[:, BLOCK:] = torch.linalg.solve_triangular(corner.mT, left[:, BLOCK:], upper=True, left=False)
        columns[:, :BLOCK] = corner
    return matrix


def shares(logits: Tensor) -> Tensor:
    """A softmax without subnormal numbers, which slow a CPU's matrix products many times over."""
    return (logits - logits.amax(-1, keepdim=True)).clamp_min(-30).softmax(-1)
