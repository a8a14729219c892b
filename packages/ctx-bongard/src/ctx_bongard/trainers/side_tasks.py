"""Side tasks: linear heads that predict what the generator knows about each picture."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WEIGHTS = {"shapes": 0.3, "attributes": 20.0, "strokes": 1.0, "kinds": 8.0, "layout": 15.0}


class SideTasks(nn.Module):
    """One head for each of `ctx_bongard.generator.facts.Facts`. They are dropped after training."""

    def __init__(self, features: int, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.widths = dict(widths)
        self.heads = nn.Linear(features, sum(widths.values()))

    def forward(self, features: Tensor, facts: Tensor) -> Tensor:
        """The weighted sum of each task's mean loss, for features [N, D] and facts [N, F], NaN if unknown."""
        sizes = list(self.widths.values())
        total = features.new_zeros(())
        for name, guess, fact in zip(
            self.widths, self.heads(features).split(sizes, 1), facts.split(sizes, 1), strict=True
        ):
            known, fact = ~fact.isnan(), fact.nan_to_num()
            if name in ("attributes", "kinds", "layout"):
                losses = F.binary_cross_entropy_with_logits(guess, fact, reduction="none")
            elif name == "strokes":
                losses = F.smooth_l1_loss(guess, fact, reduction="none")
            else:
                losses, known = F.cross_entropy(guess, fact, reduction="none"), known[:, 0]
            total = total + WEIGHTS[name] * torch.where(known, losses, 0).sum() / known.sum().clamp(min=1)
        return total
