"""What an encoder is trained to do. Each objective maps the codes of a batch, and the batch's labels, to a loss."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctx_bongard.trainers.losses import contrastive_loss, prototype_loss, ridge_loss
from ctx_bongard.trainers.side_tasks import SideTasks


class Codes(NamedTuple):
    """An encoder's outputs, each [B, 2, K, ...]. One with no method `codes` has its features in the first three."""

    features: Tensor
    graded: Tensor  # should vary smoothly with attributes
    sharp: Tensor  # should tell one exact drawing from all others
    gate: Tensor | None = None  # the logit that `sharp` is the one that matters


class Contrastive(nn.Module):
    """The paper's."""

    def forward(self, codes: Codes, exact: Tensor, facts: Tensor) -> Tensor:
        return contrastive_loss(codes.features).mean()


class Prototypes(nn.Module):
    """PMF's, with a scale learned from 10."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(10.0))

    def forward(self, codes: Codes, exact: Tensor, facts: Tensor) -> Tensor:
        return prototype_loss(codes.features, self.scale)


class Supervised(nn.Module):
    """Ours: the ridge loss, the side tasks, and the contrastive loss where the positives are all one drawing.

    Pulling different shapes together because they share one attribute would erase their other attributes.
    Image files come with no facts, so there the contrastive loss applies to every problem.
    """

    def __init__(self, channels: int, facts: Mapping[str, int]) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(4.5)))
        self.side_tasks = SideTasks(channels, facts) if facts else None

    def forward(self, codes: Codes, exact: Tensor, facts: Tensor) -> Tensor:
        loss, contrasts = ridge_loss(codes.features, self.log_scale.exp()), contrastive_loss(codes.sharp)
        if self.side_tasks is None:
            return loss + contrasts.mean()
        alike = exact[:, 0].any(1)
        loss = loss + (contrasts * alike).sum() / alike.sum().clamp(min=1)
        if codes.gate is not None:
            loss = loss + F.binary_cross_entropy_with_logits(codes.gate[..., 0], exact.float())
        return loss + self.side_tasks(codes.graded.flatten(0, 2), facts.flatten(0, 2))
