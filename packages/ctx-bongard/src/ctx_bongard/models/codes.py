"""The contract of an encoder that gives its losses more than its features."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn


class Codes(NamedTuple):
    """An encoder's outputs. A plain encoder has its features in the first three."""

    features: Tensor
    graded: Tensor  # should vary smoothly with attributes
    sharp: Tensor  # should tell one exact drawing from all others
    gate: Tensor | None = None  # the logit that `sharp` is the one that matters


class CodedEncoder(nn.Module, ABC):
    @abstractmethod
    def codes(self, inputs: Tensor) -> Codes:
        """Codes [N, D] and a gate [N, 1], for N preprocessed images."""

    def forward(self, inputs: Tensor) -> Tensor:
        return self.codes(inputs).features
