"""A pre-norm Transformer over a set: no positions, no dropout."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * heads * head_width, bias=False)
        self.out = nn.Linear(heads * head_width, width, bias=False)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, tokens: Tensor, visible: Tensor, wanted: slice) -> Tensor:
        """The `wanted` tokens of [B, T, C], after attending to those that are `visible` [B, T]."""
        qkv = self.qkv(self.attention_norm(tokens))
        with torch.autocast("cpu", enabled=False):  # on so few tokens, a CPU's bf16 attention is ten times slower
            q, k, v = (qkv.float() if qkv.is_cpu else qkv).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            attended = F.scaled_dot_product_attention(q[:, :, wanted], k, v, visible[:, None, None])  # [B, H, T, d]
        tokens = tokens[:, wanted] + self.out(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class SetTransformer(nn.ModuleList):
    def __init__(self, width: int, depth: int, heads: int, head_width: int) -> None:
        super().__init__(Block(width, heads, head_width) for _ in range(depth))

    def forward(self, tokens: Tensor, visible: Tensor, wanted: slice) -> Tensor:
        """The last block computes only the tokens that are read."""
        *first, last = self
        for block in first:
            tokens = block(tokens, visible, slice(None))
        return last(tokens, visible, wanted)
