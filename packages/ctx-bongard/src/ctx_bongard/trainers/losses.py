"""An encoder's losses, on features [B, 2, K, D]: positives then negatives, each side ending in its query."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctx_bongard.models.codes import Codes
from ctx_ops import reference

TEMPERATURE = 0.1
RIDGE = 0.3
WEIGHTS = {"shapes": 0.3, "attributes": 20.0, "strokes": 1.0, "kinds": 8.0, "layout": 15.0}  # of the side tasks


def contrastive_loss(features: Tensor) -> Tensor:
    """Equation 1 of Raghuraman et al. for each problem [B], as the mean over ordered pairs (i, j) of positives.

    With s = cosine / 0.1:  -log(e^s_ij / (e^s_ij + sum_k e^s_ik)) = softplus(logsumexp_k(s_ik) - s_ij).
    """
    positives, negatives = F.normalize(features, dim=-1).unbind(1)
    to_positives = positives @ positives.mT / TEMPERATURE  # [B, K, K]
    to_negatives = (positives @ negatives.mT / TEMPERATURE).logsumexp(-1, keepdim=True)  # [B, K, 1]
    pairs = F.softplus(to_negatives - to_positives)
    count = positives.shape[1]
    return (pairs.sum((1, 2)) - pairs.diagonal(dim1=1, dim2=2).sum(1)) / (count * (count - 1))


def prototype_loss(features: Tensor, scale: Tensor) -> Tensor:
    """PMF's loss: the cross-entropy of scale * cosine(query, mean of each side's supports), on raw features."""
    prototypes, queries = features[:, :, :-1].mean(2), features[:, :, -1]  # [B, 2, D] each
    logits = scale * F.normalize(queries, dim=-1) @ F.normalize(prototypes, dim=-1).mT
    return -logits.log_softmax(-1).diagonal(dim1=1, dim2=2).mean()


def ridge_loss(features: Tensor, scale: Tensor) -> Tensor:
    """The logistic loss of ridge regression on standardized supports, with each of the K pairs as the queries in turn.

    It trains the features for the way they will be used:  score = q Z' (Z Z' + 0.3 D I)^-1 y,  with y = +-1.
    """
    count, width = features.shape[2:]
    turns = torch.arange(count, device=features.device)
    folds = features[:, :, (turns[:, None] + turns) % count].transpose(1, 2).flatten(0, 1)  # [B K, 2, K, D]
    support, query = reference.standardize(folds[:, :, 1:].flatten(1, 2), folds[:, :, 0])
    signs = 1 - 2 * turns[:2].to(features.dtype)
    gram = support @ support.mT + RIDGE * width * torch.eye(support.shape[1], device=features.device)
    weights = torch.linalg.solve_ex(gram, signs.repeat_interleave(count - 1).expand(len(gram), -1)[..., None]).result
    return F.softplus(-scale * signs * (query @ support.mT @ weights)[..., 0]).mean()


class Contrastive(nn.Module):
    """The objective of Raghuraman et al."""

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


class SideTasks(nn.Module):
    """Linear heads that predict the generator's `Facts` about each picture. They are dropped after training."""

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
