"""Losses on the features of whole problems, [B, 2, K, D]: positives then negatives, each side ending in its query."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_ops import reference

TEMPERATURE = 0.1
RIDGE = 0.3


def contrastive_loss(features: Tensor) -> Tensor:
    """Equation 1 of the paper for each problem [B], as the mean over ordered pairs (i, j) of positives.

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
