"""Muon (Jordan et al., 2024) for matrices and filters, with AdamW for the other parameters."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
ITERATIONS = 4
QUINTIC = (3.4445, -4.7750, 2.0315)
MIN_SIDE = 32


class Muon(torch.optim.AdamW):
    """Moves each weight matrix along its orthogonalized momentum, which learns drawings in far fewer steps.

    `torch.optim.Muon` takes neither filters nor vectors. timm's does, but both always orthogonalize in bf16: on a CPU
    limited to AVX2, timm's step on `figures` takes 570 ms against 36 ms here. With bf16 it is no faster and no more
    accurate (78.8% against 80.6%, on one seed of 200 steps).
    """

    def __init__(
        self,
        parts: Iterable[tuple[nn.Module, float | None]],
        rate: float,
        weight_decay: float,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """Each part comes with the rate of its matrices, or None to leave them to AdamW. `dtype` orthogonalizes."""
        others: list[nn.Parameter] = []
        groups: list[dict[str, Any]] = []
        for module, matrix_rate in parts:
            matrices: list[nn.Parameter] = []
            for parameter in module.parameters():
                (matrices if matrix_rate is not None and _is_matrix(parameter) else others).append(parameter)
            groups += [{"params": matrices, "lr": matrix_rate}] if matrices else []
        super().__init__([{"params": others}, *groups], rate, (0.9, 0.99), weight_decay=weight_decay, fused=True)
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups[1:]:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not (state := self.state[weight]):
                    state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))  # for AdamW's loader
                direction = weight.grad.lerp_(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
                update = orthogonalized(direction.flatten(1).to(self.dtype)).reshape(weight.shape)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
                weight.grad = None  # so that AdamW passes over it
        super().step()


def orthogonalized(matrix: Tensor) -> Tensor:
    """About U V' for matrix = U S V', by Newton-Schulz:  X <- a X + (b A + c A^2) X,  with A = X X'."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    a, b, c = QUINTIC
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and len(parameter) >= MIN_SIDE and parameter[0].numel() > 2 * MIN_SIDE
