"""What a Transformer spends its time on, for a CPU: matrix products in 16-bit integers, and attention."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ctx_ops import internals, kernels, launcher
from ctx_ops.operators import is_plain_cpu

PANEL = 16  # as kPanel in csrc/cpu/int16.h
FEWEST_ROWS, NARROWEST, WIDEST = 48, 128, 16384  # outside these, rounding costs more time or precision than it should
# An activation as x sigmoid(g0 x + g1 x^3 + g2 x^5). That of `gelu` is a fit, within 3e-5; the others are exact.
GATES = {
    None: (0.0, 0.0, 0.0),
    "gelu": (1.5950158, 0.0740113, -0.00070303),
    "gelu_tanh": (1.5957691, 0.0713548, 0.0),
    "quick_gelu": (1.702, 0.0, 0.0),
}


class Int16Matrix:
    """A float32 matrix [K,N] on the CPU, rounded once to 16-bit integers for products from the left.

    Each element of a product is off by about 1e-5 of its row's length times its column's. There is no gradient.
    """

    def __init__(self, matrix: Tensor) -> None:
        _check_operand(matrix, matrix.ndim == 2, "[K,N]")
        self.depth, self.width = matrix.shape
        panels = -(-self.width // PANEL)
        self.packed = matrix.new_empty(panels, -(-self.depth // 2), PANEL, dtype=torch.int32)
        self.steps = matrix.new_empty(panels * PANEL)
        launcher.launch(kernels.INT16_PACK, False, matrix, (self.width, self.depth, matrix, self.packed, self.steps))

    def product(self, x: Tensor, bias: Tensor | None = None, activation: str | None = None) -> Tensor:
        """activation(x [...,K] @ matrix + bias [N]), where that is `gelu`, `gelu_tanh`, `quick_gelu` or None."""
        _check_operand(x, x.shape[-1:] == (self.depth,), f"[...,{self.depth}]")
        if bias is not None:
            _check_operand(bias, bias.shape == (self.width,), f"[{self.width}]")
        count = x.shape[:-1].numel()
        out = x.new_empty(*x.shape[:-1], self.width)
        sizes = (count, self.width, self.depth, launcher.VNNI, *GATES[activation])
        tensors = (x.reshape(count, self.depth), self.packed, self.steps, bias, out.view(count, self.width))
        launcher.launch(kernels.INT16_PRODUCT, False, x, (*sizes, *tensors))
        return out


class Int16Products(TorchFunctionMode):
    """A context like autocast, in which large float32 linear layers on the CPU, gradients too, take 16-bit integers."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and not kwargs and _gains(*args):
            return _Int16Linear.apply(*(*args, None)[:3])
        return func(*args, **(kwargs or {}))


def self_attention(qkv: Tensor, heads: int) -> Tensor:
    """softmax(q k' / sqrt(D)) v as [B,T,heads D], from qkv [B,T,3 heads D]. A CPU's kernel has no gradient."""
    if qkv.ndim != 3 or heads < 1 or qkv.shape[2] % (3 * heads):
        raise ValueError(f"qkv must be [B,T,3 x {heads} x D], not {list(qkv.shape)}")
    batch, tokens, depth = *qkv.shape[:2], qkv.shape[2] // (3 * heads)
    has_amx = launcher.AMX and qkv.dtype == torch.bfloat16  # torch then has matrix units that this kernel does not use
    if not (qkv.numel() and is_plain_cpu(qkv) and launcher.has_kernels(qkv)) or qkv.requires_grad or has_amx:
        parts = qkv.unflatten(2, (3, heads, depth)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
    out = qkv.new_empty(batch, tokens, heads * depth)
    launcher.launch(kernels.ATTENTION, False, qkv, (batch, tokens, heads, depth, qkv, out))
    return out


class _Int16Linear(torch.autograd.Function):
    """Each product is arranged so that the weight, the largest operand, is never transposed."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        product = Int16Matrix(x.flatten(0, -2).T).product(weight).T
        out = x.new_empty(*x.shape[:-1], len(weight))
        out.view(product.shape).copy_(product)
        return out if bias is None else out.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), rows, needs = ctx.saved_tensors, grad.reshape(-1, grad.shape[-1]), ctx.needs_input_grad
        exact = torch.is_grad_enabled() or not is_plain_cpu(grad) or not internals.has_storage(grad)  # as for a Hessian
        times = torch.matmul if exact else lambda a, b: Int16Matrix(b).product(a)
        return (
            times(grad, weight) if needs[0] else None,
            times(rows.T, x.flatten(0, -2)) if needs[1] else None,
            rows.sum(0) if needs[2] else None,
        )


def _gains(x: Tensor, weight: Tensor, *bias: Tensor | None) -> bool:
    operands = [tensor for tensor in (x, weight, *bias) if tensor is not None]
    return (
        all(is_plain_cpu(tensor) and tensor.dtype == torch.float32 for tensor in operands)
        and weight.ndim == 2
        and x.shape[-1:] == weight.shape[1:]
        and NARROWEST <= min(weight.shape) <= max(weight.shape) <= WIDEST
        and FEWEST_ROWS <= x.shape[:-1].numel() <= WIDEST
        and not torch.is_autocast_enabled("cpu")
    )


def _check_operand(x: Tensor, fits: bool, shape: str) -> None:
    if not (fits and x.is_cpu and x.dtype == torch.float32):
        raise ValueError(f"expected float32 {shape} on the CPU, not {x.dtype} {list(x.shape)} on {x.device}")
