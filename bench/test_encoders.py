"""The kernels under a ViT-B/16, for eight images."""

import pytest
import torch
from torch.nn import functional as F

import ctx_ops


def test_int16_product(compare):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(8 * 196, 768), torch.randn(3072, 768) / 28, torch.randn(3072)
    matrix, peers = ctx_ops.Int16Matrix(weight.T), {"fp32": lambda: F.gelu(F.linear(x, weight, bias))}
    if ctx_ops.cpu_precision() == "bf16":
        halves = [each.bfloat16() for each in (x, weight, bias)]
        peers["bf16"] = lambda: F.gelu(F.linear(*halves))
    ours = compare(lambda: matrix.product(x, bias, "gelu"), peers, items=x.numel() * len(weight))
    torch.testing.assert_close(ours, peers["fp32"](), rtol=0, atol=3e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])
def test_self_attention(compare, dtype):
    qkv = torch.randn(8, 196, 3 * 768, dtype=dtype)
    parts = qkv.unflatten(2, (3, 12, 64)).permute(2, 0, 3, 1, 4)
    peer = {"torch's fused attention": lambda: F.scaled_dot_product_attention(*parts)}
    compare(lambda: ctx_ops.self_attention(qkv, 12), peer, items=8)
