"""A classifier."""

import torch
from torch import Tensor

from ctx_core import Backbone, Classifier


def nearest(support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
    distances = torch.cdist(query, support)  # [B, Q, S]
    to_negative, to_positive = (distances.masked_fill(labels[:, None] != side, torch.inf).amin(-1) for side in (0, 1))
    return to_negative - to_positive


def create(backbone: Backbone | None) -> Classifier:
    return nearest
