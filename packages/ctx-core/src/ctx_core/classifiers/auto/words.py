"""Words as hypotheses: each is a direction among the image features, along which the sides may differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import Backbone
from ctx_core.classifiers.auto.distractors import Rivals
from ctx_core.classifiers.auto.sides import Sides
from ctx_core.classifiers.auto.vocabulary import text_features, vocabulary, vocabulary_features
from ctx_core.classifiers.linear_algebra import Projection
from ctx_core.runtime import Runtime

WHITENING_FLOOR = 2.0  # in mean variances; directions in which the words vary more than this are damped
PATTERN_SHARE = 0.6  # of a section's mean, such as "a person ...", that is taken out of its words
VARIANCE_PRIOR = 27.0  # a word's variance is shrunk to the mean over words, with the weight of this many supports
CONTRAST = 0.9  # log weight of a word for each unit of its t statistic
PRESENCE = 0.6  # and for each standard deviation by which it describes the positives, whatever the negatives are
NAMING_PRESENCE = 0.75  # more of the same for a name, which must describe as well as separate
HINT_SHARE = 0.5  # of the prior, for the user's own words
_spaces: dict[str, "WordSpace"] = {}  # by fingerprint


class Evidence(NamedTuple):
    readings: Tensor  # [B, S, V] each support along each word, centred, with a mean square of 1
    unit: Tensor  # [B, 1] what the projections were divided by
    effect: Tensor  # [B, V] the difference between the sides' means, in standard deviations
    presence: Tensor  # [B, V] the positives' mean projection
    log_weight: Tensor  # [B, V]


@dataclass(frozen=True, eq=False)
class Words:
    """The vocabulary, and then any hints."""

    names: list[str]
    directions: Tensor  # [V, D] of unit length
    log_prior: Tensor  # [V]
    space: "WordSpace"

    @classmethod
    def of(cls, backbone: Backbone, hints: Sequence[str], runtime: Runtime) -> "Words":
        space = WordSpace(*(part.to(runtime.device) for part in WordSpace.of_backbone(backbone, runtime)))
        directions, log_prior = space.directions, space.directions.new_zeros(len(space.directions))
        if hints:
            odds = max(1, HINT_SHARE / (1 - HINT_SHARE) * len(directions) / len(hints))
            hinted = text_features(backbone, [f"a photo of {hint}" for hint in hints], runtime)
            directions = torch.cat([directions, space.direction(hinted.to(runtime.device))])
            log_prior = F.pad(log_prior, (0, len(hints)), value=math.log(odds))
        return cls([*vocabulary().names, *hints], directions, log_prior, space)

    @cached_property
    def read(self) -> Projection:
        """From features [..., D] to their projections on the words [..., V]."""
        return Projection(self.directions.T)

    @cached_property
    def mix(self) -> Projection:
        """From the words' weights [..., V] to the weighted sum of their directions [..., D]."""
        return Projection(self.directions)

    @cached_property
    def rivals(self) -> Rivals:
        return Rivals.among(self.directions)

    @cached_property
    def root(self) -> Tensor:
        """[D, D]; images times this have the same mean product over channels as their readings have over words."""
        variances, axes = torch.linalg.eigh(self.directions.T @ self.directions / len(self.directions))
        return axes * (len(axes) * variances.clamp_min(0)).sqrt()

    def evidence(self, unit_support: Tensor, sides: Sides) -> Evidence:
        """log weight = log prior + CONTRAST * t + PRESENCE * the positives' mean projection, on support [B, S, D]."""
        centre = sides.balance @ unit_support
        readings = self.read((unit_support - centre).mul_(sides.kept[..., None]))  # [B, S, V]
        squares = readings.square()
        unit = (sides.balance @ squares).mean(-1).sqrt().clamp_min(1e-6)
        half_gap = (sides.share[:, :1] @ readings)[:, 0] / unit
        scatter = (squares.sum(1) / unit.square() - (sides.freedom + 2) * half_gap.square()).clamp_min(0)
        typical = (scatter.mean(-1, keepdim=True) + 1) / (sides.freedom + 1)
        effect = 2 * half_gap * ((scatter + VARIANCE_PRIOR * typical) / (sides.freedom + VARIANCE_PRIOR)).rsqrt()
        t = effect * sides.count.reciprocal().sum(1, keepdim=True).rsqrt()
        presence = self.read(centre[:, 0]) / unit + half_gap
        log_weight = self.log_prior + CONTRAST * t + PRESENCE * presence
        return Evidence(readings.div_(unit[..., None]), unit, effect, presence, log_weight)

    def best_names(self, unit_support: Tensor, sides: Sides, count: int) -> list[list[str]]:
        evidence = self.evidence(unit_support, sides)
        best = (evidence.log_weight + NAMING_PRESENCE * evidence.presence).topk(2 * count).indices
        return [list(dict.fromkeys(self.names[index] for index in row))[:count] for row in best.tolist()]


class WordSpace(NamedTuple):
    """The vocabulary's words without what they all share, and with their broad themes damped."""

    directions: Tensor  # [V, D] of unit length
    centre: Tensor  # [D]
    damping: Tensor  # [D, D]
    axes: Tensor  # [D, D] the one along which words differ most comes first
    features: Tensor  # [V, D] as the text encoder gave them

    @classmethod
    def of(cls, features: Tensor, sections: list[int]) -> "WordSpace":
        """From the vocabulary's text features [V, D] and the sizes of its parts."""
        centred = F.normalize(features - features.mean(0), dim=1)
        variances, axes = torch.linalg.eigh(centred.T @ centred)
        damping = axes * (variances / variances.mean().clamp_min(1e-12) + WHITENING_FLOOR).rsqrt() @ axes.T
        directions = F.normalize(centred @ damping, dim=1)
        for section in directions.split(sections):
            section -= PATTERN_SHARE * section.mean(0)
        return cls(F.normalize(directions, dim=1), features.mean(0), damping, axes.flip(1), features)

    @classmethod
    def of_backbone(cls, backbone: Backbone, runtime: Runtime) -> "WordSpace":
        """On the CPU. A process makes each once."""
        if (key := backbone.fingerprint()) not in _spaces:
            _spaces[key] = cls.of(vocabulary_features(backbone, runtime), vocabulary().sections)
        return _spaces[key]

    def direction(self, text: Tensor) -> Tensor:
        """The unit direction [..., D] of any other text, from its unit feature."""
        return F.normalize((text - self.centre) @ self.damping, dim=-1)
