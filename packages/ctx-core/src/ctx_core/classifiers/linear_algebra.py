"""Linear algebra on batches of episodes."""

import torch
from torch import Tensor


def invert(matrix: Tensor) -> Tensor:
    """Of positive definite matrices. Nothing is read back from the device."""
    factor = torch.linalg.cholesky_ex(matrix).L
    root = torch.linalg.solve_triangular(factor, torch.eye(matrix.shape[-1], device=matrix.device), upper=False)
    return root.mT @ root


def shares(logits: Tensor) -> Tensor:
    """A softmax without subnormal numbers, which slow a CPU's matrix products many times over."""
    return (logits - logits.amax(-1, keepdim=True)).clamp_min(-30).softmax(-1)
