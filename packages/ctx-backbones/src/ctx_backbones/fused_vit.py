"""The layers of a frozen Vision Transformer, on the CPU kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

import ctx_ops
from ctx_core import Runtime


class PackedLinear(nn.Module):
    """A linear layer in bf16 or int16 whose weight is laid out once, instead of on every call."""

    forward: Callable[[Tensor], Tensor]

    def __init__(self, weight: Tensor, bias: Tensor | None, runtime: Runtime, activation: str | None = None) -> None:
        super().__init__()
        self.weight = weight.data.to(runtime.dtype)  # some parents read it instead of calling us
        self.bias = None if bias is None else bias.data.to(runtime.dtype)
        if runtime.precision == "int16":
            self.forward = partial(ctx_ops.Int16Matrix(self.weight.T).product, bias=self.bias, activation=activation)
        else:
            self.forward = ctx_ops.frozen_linear(self.weight, self.bias, activation == "gelu")


class SelfAttention(nn.Module):
    def __init__(self, qkv: nn.Module, heads: int, out: nn.Module) -> None:
        super().__init__()
        self.qkv, self.heads, self.out = qkv, heads, out

    def forward(self, tokens: Tensor, **no_mask: object) -> Tensor:
        return self.out(ctx_ops.self_attention(self.qkv(tokens), self.heads))


class FirstToken(nn.Module):
    """`layer` on the class token alone, for a last block whose other tokens nothing reads."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layer(tokens[:, :1])


def fuse_blocks(network: Any, runtime: Runtime) -> None:
    """Changes the standard blocks of timm's or open_clip's `VisionTransformer`. Variants keep their own code."""
    is_timm = hasattr(network, "blocks")
    blocks = network.blocks if is_timm else network.transformer.resblocks
    for block in blocks:
        if _kind(block) == "Block":
            _fuse_timm(block, runtime)
        elif _kind(block) == "ResidualAttentionBlock":
            _fuse_open_clip(block, runtime)
    if not is_timm and network.pool_type == "tok" and not (network.attn_pool or network.output_tokens):
        blocks[-1].mlp = FirstToken(blocks[-1].mlp)


def _fuse_timm(block: Any, runtime: Runtime) -> None:
    attention = block.attn
    parts = {name for name, part in attention.named_children() if _kind(part) not in ("Identity", "Dropout")}
    if _kind(attention) == "Attention" and parts == {"qkv", "proj"}:
        block.attn = SelfAttention(attention.qkv, attention.num_heads, attention.proj)
    if _kind(block.mlp) == "Mlp":
        _fuse_activation(block.mlp, "fc1", "act", runtime)


def _fuse_open_clip(block: Any, runtime: Runtime) -> None:
    qkv = PackedLinear(block.attn.in_proj_weight, block.attn.in_proj_bias, runtime)
    block.attn = attend = SelfAttention(qkv, block.attn.num_heads, block.attn.out_proj)
    block.attention = lambda q_x, **_: attend(q_x)
    _fuse_activation(block.mlp, "c_fc", "gelu", runtime)


def _fuse_activation(mlp: nn.Module, first: str, then: str, runtime: Runtime) -> None:
    linear, layer = getattr(mlp, first), getattr(mlp, then)
    activation = {"GELU": "gelu", "GELUTanh": "gelu_tanh", "QuickGELU": "quick_gelu"}.get(_kind(layer))
    is_fused = activation == "gelu" or (activation and runtime.precision == "int16")
    if is_fused and getattr(layer, "approximate", "none") == "none":
        setattr(mlp, first, PackedLinear(linear.weight, linear.bias, runtime, activation))
        setattr(mlp, then, nn.Identity())


def _kind(module: nn.Module) -> str:
    return type(module).__name__
