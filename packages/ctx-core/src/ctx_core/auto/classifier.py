"""The classifier that users get as `auto`."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.auto.boundary import Boundary
from ctx_core.auto.gate import fitted_constants, gate
from ctx_core.auto.process import fit_process
from ctx_core.auto.sides import Sides
from ctx_core.auto.words import Words
from ctx_core.backbones import Backbone
from ctx_core.errors import CtxError
from ctx_core.runtime import Runtime

log = logging.getLogger(__name__)


class Auto:
    """Its scores are logits, calibrated for queries that are as often positive as negative.

    It uses words if the backbone reads text. `hints` are more words, which it favours.
    """

    norm = "own"

    def __init__(self, backbone: Backbone | None = None, hints: Sequence[str] = ()) -> None:
        self.backbone, self.hints = backbone, list(hints)
        self._words: dict[torch.device, Words | None] = {}

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        support = self.prepare(support.where(labels[..., None] >= 0, 0))
        return self.fit(support, labels)(support, self.prepare(query))

    def prepare(self, features: Tensor) -> Tensor:
        """Features as `fit` and its boundary take them: in fp32, and of unit length where they meet text."""
        return F.normalize(features.float(), dim=-1) if self.words(features.device) else features.float()

    def fit(self, support: Tensor, labels: Tensor) -> Boundary:
        """From prepared, finite support [B, S, D] and labels [B, S]."""
        words = self.words(support.device)
        if words and (width := words.directions.shape[1]) != support.shape[-1]:
            raise CtxError(f"The backbone's text features have {width} channels and the images' {support.shape[-1]}.")
        plain, correction, rivals, signs = fit_process(support, Sides(support, labels), words)
        slope, trust, wariness, shift = gate(signs, fitted_constants(support.device))
        return plain._replace(
            weight=slope[:, None] * (plain.weight + trust[:, None] * correction.weight),
            bias=slope * (plain.bias + trust * correction.bias + shift),
            pull=slope[:, None] * (plain.pull + trust[:, None] * correction.pull),
            wariness=slope * wariness if rivals else None,
            rivals=rivals,
        )

    def names(self, support: Tensor, labels: Tensor, count: int = 5) -> list[list[str]]:
        """For each episode, the words that best describe the positives and not the negatives; none without text."""
        if not (words := self.words(support.device)):
            return [[] for _ in support]
        support = self.prepare(support.where(labels[..., None] >= 0, 0))
        return words.best_names(support, Sides(support, labels), count)

    def words(self, device: torch.device) -> Words | None:
        if device not in self._words:
            self._words[device] = self._load_words(Runtime.choose(str(device)))
        return self._words[device]

    def _load_words(self, runtime: Runtime) -> Words | None:
        try:
            if self.backbone is not None and self.backbone.has_text:
                return Words.of(self.backbone, self.hints, runtime)
        except CtxError as error:  # a feature file may name a backbone that this machine does not have
            if self.hints:
                raise
            log.warning("auto goes without words, and is less accurate for it: %s", error)
        if self.hints:
            raise CtxError("--hint needs a backbone that reads text, such as siglip2-b16.")
        return None
