"""SigLIP's regions: its attention pool, run again on windows of the patch tokens that it has already computed."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ctx_core import RegionLayout
from ctx_core.storage import digest_of, read_tensors

KIND = "region layout"


def layout_path(fingerprint: str) -> Path:
    """A layout is shipped, not computed, so that regions stored on any machine by any release agree."""
    return Path(__file__).with_name(f"regions-{digest_of(fingerprint.encode())[:8].hex()}.safetensors")


def pinned_layout(fingerprint: str) -> RegionLayout | None:
    if not (path := layout_path(fingerprint)).exists():
        return None
    tensors, _ = read_tensors(path, KIND)
    return RegionLayout(tensors["boxes"], tensors["basis"].float())


class WindowPool(nn.Module):
    """timm's `AttentionPoolLatent` on all tokens [N, P, D], then on those inside each box: [N, 1 + R, D].

    The key and value projections move to the other side of the sums over tokens: q.(Kx) = (K'q).x and
    sum(a Vx) = V sum(a x). The key's bias shifts all of a head's logits alike, so it drops out.
    """

    boxes: Tensor

    def __init__(self, pool: Any, boxes: Tensor) -> None:
        super().__init__()
        self.pool = pool
        self.register_buffer("boxes", torch.cat([boxes.new_tensor([[0, 0, 1, 1]]), boxes]), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        pool, heads = self.pool, self.pool.num_heads
        query = pool.q(pool.latent[0]).view(heads, -1)
        keys, values = pool.kv.weight.view(2, heads, query.shape[1], -1)
        logits = tokens @ torch.einsum("hd,hdc->ch", query, keys) * query.shape[1] ** -0.5  # [N, P, heads]
        outside = ~self._inside(round(tokens.shape[1] ** 0.5))[:, None]
        attention = logits.mT[:, None].float().masked_fill(outside, -torch.inf).softmax(-1)  # [N, R, heads, P]
        mixed = (attention.flatten(1, 2).to(tokens.dtype) @ tokens).unflatten(1, (-1, heads))
        x = pool.proj(torch.einsum("nrhc,hdc->nrhd", mixed, values).flatten(2) + pool.kv.bias.chunk(2)[1])
        return x + pool.mlp(pool.norm(x))

    def _inside(self, side: int) -> Tensor:
        """[R, P]: the patches of a square grid whose centres lie in each box."""
        centres = (torch.arange(side, device=self.boxes.device) + 0.5) / side
        across, down = ((centres > self.boxes[:, i, None]) & (centres < self.boxes[:, i + 2, None]) for i in (0, 1))
        return (down[:, :, None] & across[:, None]).flatten(1)
