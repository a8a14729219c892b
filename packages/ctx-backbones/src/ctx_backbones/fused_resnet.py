"""CLIP's ResNet, frozen: each convolution takes in its BatchNorm, shortcut and ReLU."""

from typing import Any

import torch
from torch import Tensor, nn

import ctx_ops
from ctx_core import Runtime


class FusedConv(nn.Module):
    """relu(bn(conv(x)) + shortcut) as one channels-last convolution."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, runtime: Runtime, relu: bool = True) -> None:
        super().__init__()
        self.forward = ctx_ops.frozen_convolution(nn.utils.fuse_conv_bn_eval(conv, norm), runtime.dtype, relu)


class FusedBottleneck(nn.Module):
    def __init__(self, block: Any, runtime: Runtime) -> None:
        super().__init__()
        part = block.get_submodule
        first, second, self.last = (FusedConv(part(f"conv{i}"), part(f"bn{i}"), runtime) for i in (1, 2, 3))
        self.body = nn.Sequential(first, second, part("avgpool"))
        self.dtype = runtime.dtype
        self.shortcut: nn.Module = nn.Identity()
        if block.downsample is not None:
            projection = FusedConv(part("downsample.0"), part("downsample.1"), runtime, relu=False)
            self.shortcut = nn.Sequential(part("avgpool"), projection)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        return self.last(self.body(x), self.shortcut(x))


class MeanTokenAttention(nn.Module):
    """CLIP's attention pool for the one token that it returns, which takes a thirtieth of the arithmetic.

    The key and value projections move to the other side of the sums over tokens: q.(Kx) = (K'q).x, and
    sum(a Vx) = V sum(a x). The key bias shifts all of a head's logits alike, so it drops out.
    """

    def __init__(self, pool: Any) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        pool, heads = self.pool, self.pool.num_heads
        with torch.autocast(x.device.type, enabled=False):
            tokens = x.flatten(2).transpose(1, 2).float()  # [N, HW, C]
            tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1) + pool.positional_embedding
            query = pool.q_proj(tokens[:, 0]).unflatten(1, (heads, -1))  # [N, heads, C / heads]
            probes = torch.einsum("nhd,hdc->nhc", query, pool.k_proj.weight.unflatten(0, (heads, -1)))
            attention = (probes @ tokens.transpose(1, 2) * query.shape[-1] ** -0.5).softmax(-1)
            values = torch.einsum("nhc,hdc->nhd", attention @ tokens, pool.v_proj.weight.unflatten(0, (heads, -1)))
            return pool.c_proj(values.flatten(1) + pool.v_proj.bias)


def fused_resnet(network: Any, runtime: Runtime) -> nn.Module:
    """Rounding in the stem and the first stage alone takes the cosine to fp32 down to 0.98, so they stay exact."""
    exact = Runtime(runtime.device, "fp32")
    stem = [FusedConv(getattr(network, f"conv{i}"), getattr(network, f"bn{i}"), exact) for i in (1, 2, 3)]
    blocks = [FusedBottleneck(block, exact) for block in network.layer1]
    blocks += [FusedBottleneck(block, runtime) for block in (*network.layer2, *network.layer3, *network.layer4)]
    return nn.Sequential(*stem, network.avgpool, *blocks, MeanTokenAttention(network.attnpool))
