"""The classifier that users get as `auto`."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import DEFAULT_BACKBONE, Backbone
from ctx_core.classifiers.auto.boundary import Boundary
from ctx_core.classifiers.auto.gate import fitted_constants, gate
from ctx_core.classifiers.auto.multiclass import Constants, Episode, multiclass_logits
from ctx_core.classifiers.auto.process import fit_process
from ctx_core.classifiers.auto.sides import Sides
from ctx_core.classifiers.auto.state import boundaries_in, state_of
from ctx_core.classifiers.auto.words import Words
from ctx_core.classifiers.base import BaseClassifier, State
from ctx_core.classifiers.ways import Ways
from ctx_core.errors import CtxError
from ctx_core.runtime import Runtime

NAMES = 5
log = logging.getLogger(__name__)


class Auto(BaseClassifier):
    """It uses words if the backbone reads text, and favours the hints among them."""

    norm, calibrated = "own", True
    constants = Constants()

    def __init__(self, backbone: Backbone | None = None, hints: Sequence[str] = ()) -> None:
        self.backbone, self.hints = backbone, hints
        self._words: dict[tuple[object, ...], Words | None] = {}

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        support = self.prepare(support.where(labels[..., None] >= 0, 0))
        return self.boundary(support, labels)(support, self.prepare(query))

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        """Logits. The classes' names, if there are any, are a prior."""
        episode = Episode(support, labels, query, ways)
        return multiclass_logits(episode, ways.text(), self._words_for(support), self.constants)

    def fit(self, support: Tensor, sides: Tensor) -> State:
        prepared, boundaries = self.prepare(support), []
        for side in sides:
            fitted = self.boundary(prepared[None, side >= 0], side[None, side >= 0])
            spread = prepared.new_zeros(1, len(side)).masked_scatter(side >= 0, fitted.dual_coef)
            boundaries.append(fitted._replace(dual_coef=spread))
        return state_of(boundaries)

    def score(self, state: State, support: Tensor, sides: Tensor, query: Tensor) -> Tensor:
        """It needs neither the backbone nor the words again, and computes in the dtype of `query`."""
        boundaries, logits = boundaries_in(state or self.fit(support, sides), len(sides), support), []
        if boundaries[0].distractors:
            support, query = F.normalize(support, dim=1), F.normalize(query, dim=1)
        for boundary in boundaries:
            used = boundary.dual_coef[0] != 0
            logits.append(boundary._replace(dual_coef=boundary.dual_coef[:, used])(support[None, used], query[None]))
        return torch.cat(logits).T

    def names(self, support: Tensor, sides: Tensor) -> list[list[str]]:
        if not (words := self.words(support.device)):
            return [[] for _ in sides]
        episodes = ((self.prepare(support[None, side >= 0]), side[None, side >= 0]) for side in sides)
        return [words.best_names(unit, Sides(unit, labels), NAMES)[0] for unit, labels in episodes]

    def prepare(self, features: Tensor) -> Tensor:
        """Features as `boundary` and its result take them: in fp32, and of unit length where they meet text."""
        return F.normalize(features.float(), dim=-1) if self.words(features.device) else features.float()

    def boundary(self, support: Tensor, labels: Tensor) -> Boundary:
        """From prepared, finite support [B, S, D] and labels [B, S]."""
        words = self._words_for(support)
        plain, correction, distractors, statistics = fit_process(support, Sides(support, labels), words)
        slope, word_weight, distractor_weight, shift = gate(statistics, fitted_constants(support.device))
        return plain._replace(
            weight=slope[:, None] * (plain.weight + word_weight[:, None] * correction.weight),
            bias=slope * (plain.bias + word_weight * correction.bias + shift),
            dual_coef=slope[:, None] * (plain.dual_coef + word_weight[:, None] * correction.dual_coef),
            distractor_weight=slope * distractor_weight if distractors else None,
            distractors=distractors,
        )

    def words(self, device: torch.device) -> Words | None:
        if (key := (device, *self.hints)) not in self._words:
            self._words[key] = self._load_words(Runtime.choose(str(device)))
        return self._words[key]

    def _words_for(self, support: Tensor) -> Words | None:
        words = self.words(support.device)
        if words and (width := words.directions.shape[1]) != support.shape[-1]:
            raise CtxError(f"The backbone's text features have {width} channels and the images' {support.shape[-1]}.")
        return words

    def _load_words(self, runtime: Runtime) -> Words | None:
        try:
            if self.backbone is not None and self.backbone.has_text:
                return Words.of(self.backbone, self.hints, runtime)
        except CtxError as error:  # a feature file may name a backbone that this machine does not have
            if self.hints:
                raise
            log.warning("auto goes without words, and is less accurate for it: %s", error)
        if self.hints:
            raise CtxError(f"`hints` needs a backbone that reads text, such as {DEFAULT_BACKBONE}.")
        return None
