"""The contract of something already fitted: a concept, a folder of concepts, a rule over them, or a run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.runtime import Runtime

SIDES = ["negative", "positive"]


class Predictor(ABC):
    """Features in, log-probabilities out. Calling it gives the probabilities."""

    classes: Sequence[str]
    backbones: Sequence[BackboneId] = (BackboneId(),)  # it reads their features side by side
    exclusive = True  # False where an image may be of several classes, or of none
    even_odds: float | None = None  # only for yes or no: the logit of an image about which nothing is known
    digests: Collection[bytes] = ()  # of the images that it was fitted on

    @abstractmethod
    def log_probabilities(self, features: Tensor) -> Tensor:
        """[N, C] from raw features [N, D]."""

    def prepare(self, backbones: Sequence[Backbone | None], runtime: Runtime) -> None:  # noqa: B027
        """Called before the first batch, with what `self.backbones` were found to be."""

    def out_of_distribution(self, features: Tensor) -> Tensor:
        """[N]: whether each image is unlike anything that it was fitted on."""
        return features.new_zeros(len(features), dtype=torch.bool)

    def __call__(self, features: Tensor) -> Tensor:
        return self.log_probabilities(features).exp()


def log_odds(logits: Tensor) -> Tensor:
    """log(p / (1 - p)) for p = softmax(logits [..., C]), exact even where p rounds to 1."""
    is_top = torch.zeros_like(logits, dtype=torch.bool).scatter_(-1, logits.argmax(-1, keepdim=True), True)
    log_p = logits.log_softmax(-1)
    others = log_p.masked_fill(is_top, -math.inf)
    return log_p - torch.where(is_top, others.logsumexp(-1, keepdim=True), (-others.exp()).log1p())
