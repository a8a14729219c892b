"""From scores to logits, by a curve through evenly spaced points."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

BINS = 96
FOLDER_PREVALENCE = (-0.5, 1.5)  # a normal prior on the logit of the class's share, where the library is no context
FOLDER_DOUBT = 1.2
MOST_EVIDENCE = 50  # such a folder tells as much of that share as this many images, at most


class Curve(NamedTuple):
    """Concept files store it, so its formula must never change."""

    centres: Tensor  # [B] evenly spaced scores
    logits: Tensor  # [B] at each; they never fall
    prevalence: float  # the share of positives that they assume
    doubt: float  # the standard deviation of the error that they all share

    def __call__(self, scores: Tensor) -> Tensor:
        """Logits [N] in float64. They rise strictly with the scores [N], so both give one ranking."""
        at = (scores.double() - self.centres[0]) / (self.centres[1] - self.centres[0])
        left, logits = at.floor().nan_to_num().clamp(0, len(self.logits) - 2).long(), self.logits.double()
        return logits[left].lerp(logits[left + 1], (at - left).clamp(0, 1)) + 1e-4 * at

    @classmethod
    def identity(cls) -> "Curve":
        """For scores that are logits at even odds."""
        return cls(centres := torch.linspace(-12, 12, BINS), centres, 0.5, FOLDER_DOUBT)

    def refit(self, scores: Tensor) -> "Curve":
        """For other images, however few: the same likelihood ratios, averaged over their likely prevalence."""
        ratio = self.logits - torch.tensor(self.prevalence).logit(1e-6)
        grid = torch.linspace(-10, 8, 73)
        each = F.softplus(grid[:, None] + ratio) - F.softplus(grid[:, None])  # log(share * ratio + 1 - share)
        prior = -((grid - FOLDER_PREVALENCE[0]) / FOLDER_PREVALENCE[1]).square() / 2
        weights = (prior + each @ histogram(scores, self.centres) / (1 + len(scores) / MOST_EVIDENCE)).softmax(0)
        logits = (weights @ (grid[:, None] + ratio).sigmoid()).logit(1e-5)
        return self._replace(logits=logits, prevalence=float(weights @ grid.sigmoid()))


def histogram(scores: Tensor, centres: Tensor) -> Tensor:
    """[B]: how many scores lie nearest to each centre."""
    bins = ((scores - centres[0]) / (centres[1] - centres[0])).round().clamp(0, len(centres) - 1)
    return bins.long().bincount(minlength=len(centres)).float()
