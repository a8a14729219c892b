"""The contract of something already fitted: a concept, a folder of concepts, a rule over them, or a run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.regions import Features
from ctx_core.runtime import Runtime

SIDES = ["negative", "positive"]
NONE = "none"
Sample = Callable[[], Sequence[Features]]  # gives up to a few thousand images of a library, by each backbone


class Predictor(ABC):
    """Features in, log-probabilities out. Calling it gives the probabilities."""

    classes: Sequence[str]
    backbones: Sequence[BackboneId] = (BackboneId(),)  # it reads their features side by side
    exclusive = True  # False where an image may be of several classes, or of none
    even_odds: float | None = None  # only for yes or no: the logit of an image about which nothing is known
    digests: Collection[bytes] = ()  # of the images that it was fitted on
    reads_regions = False  # whether its `search` wants them; it must still do without

    @abstractmethod
    def log_probabilities(self, features: Tensor) -> Tensor:
        """[N, C] from raw features [N, D], each image on its own."""

    def prepare(self, backbones: Sequence[Backbone | None], runtime: Runtime) -> None:  # noqa: B027
        """Called before the first batch, with what `self.backbones` were found to be."""

    def search(self, sample: Sample | None, runtime: Runtime) -> "Search":
        """Override it to use the library as context. Without a `sample`, no image may affect another."""
        return _Separately(self, runtime)

    def out_of_distribution(self, features: Tensor) -> Tensor:
        """[N]: whether each image is unlike anything that it was fitted on."""
        return features.new_zeros(len(features), dtype=torch.bool)

    def __call__(self, features: Tensor) -> Tensor:
        return self.log_probabilities(features).exp()


class Scored(NamedTuple):
    """What a search keeps of N images."""

    scores: Tensor  # [N, K] fp32
    boxes: Tensor | None = None  # [N, 4] the region that matches best, as in `RegionLayout`


class Judge(NamedTuple):
    """What scores mean in one library. Classes that exclude each other may get one more column, for none of them."""

    log_probabilities: Callable[[Tensor], Tensor]  # [n, C] from scores [n, K]
    prior: Tensor  # [1, C] the same for an image of this library about which nothing is known
    threshold: float = 0.5  # the least probability of a default match
    doubt: float | None = None  # the standard deviation of the error that all logits share; None gives no verdict
    caveat: str = ""  # for the verdict
    none: int | None = None  # the class, if any, that stands for none of the others


class Search(ABC):
    """A predictor at work on one library: it scores every batch, and then judges all scores. Tensors are on the CPU."""

    width: int  # K

    @abstractmethod
    def __call__(self, features: Sequence[Features], digests: Sequence[bytes]) -> Scored:
        """From one batch, as each backbone sees it."""

    @abstractmethod
    def judge(self, scores: Tensor) -> Judge:
        """From the scores [N, K] of the whole library."""


class _Separately(Search):
    def __init__(self, predictor: Predictor, runtime: Runtime) -> None:
        self.predictor, self.device, self.width = predictor, runtime.device, len(predictor.classes)

    def __call__(self, features: Sequence[Features], digests: Sequence[bytes]) -> Scored:
        return Scored(self.predictor.log_probabilities(side_by_side(features).to(self.device)).float().cpu())

    def judge(self, scores: Tensor) -> Judge:
        odds = self.predictor.even_odds
        even = (
            torch.zeros(1, self.width).log_softmax(1) if odds is None else F.logsigmoid(torch.tensor([[-odds, odds]]))
        )
        return Judge(lambda logs: logs, even)


def side_by_side(features: Sequence[Features]) -> Tensor:
    """[N, D] of several backbones, as `log_probabilities` takes them."""
    return features[0].vectors if len(features) == 1 else torch.cat([each.vectors for each in features], 1)


def log_odds(logits: Tensor) -> Tensor:
    """log(p / (1 - p)) for p = softmax(logits [..., C]), exact even where p rounds to 1."""
    is_top = torch.zeros_like(logits, dtype=torch.bool).scatter_(-1, logits.argmax(-1, keepdim=True), True)
    log_p = logits.log_softmax(-1)
    others = log_p.masked_fill(is_top, -math.inf)
    return log_p - torch.where(is_top, others.logsumexp(-1, keepdim=True), (-others.exp()).log1p())
