"""What is known of the class that is looked for, and how its examples are held out."""

from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core.regions import Features

MOST_FOLDS = 8
FAINT = 1.0  # in standard deviations above the library's mean


class Opinions(NamedTuple):
    """The logits of the concept's classifier, which knows the examples but not the library."""

    held_out: Tensor | None  # [S] of the examples, if they could be held out
    sample: Tensor | None  # [M] of the context's images
    decisive: bool  # the user chose the classifier, so no other cue counts


class Query(NamedTuple):
    """One class against everything else. It has a positive or a text."""

    examples: Features  # S may be 0
    positive: Tensor  # [S] bool
    asked: Tensor  # [S] bool: chosen for its score, as in feedback, and so no fair sample
    groups: Tensor  # [S] equal for near copies
    text: Tensor | None = None  # [D] the unit feature of its words
    opinions: Opinions | None = None

    @property
    def n_positives(self) -> int:
        """Near copies count once."""
        return len(self.groups[self.positive].unique())

    @property
    def n_fair_negatives(self) -> int:
        return int((~self.positive & ~self.asked).sum())

    def words_only(self) -> "Query":
        return Query(self.examples.take(slice(0)), self.positive[:0], self.asked[:0], self.groups[:0], self.text)

    def folds(self) -> tuple[Tensor, Tensor]:
        """Each example's fold [S], from 1 up, and what each fit sees [F, S]. Fit 0 sees everything."""
        rank = torch.zeros_like(self.groups)
        for side in (self.positive, ~self.positive):
            rank[side] = self.groups[side].unique(return_inverse=True)[1]
        fold = 1 + rank % MOST_FOLDS
        return fold, fold != torch.arange(1 + max(fold.tolist(), default=0))[:, None]


class HeldOut(NamedTuple):
    """Scores of examples, from fits that saw neither them nor their copies."""

    scores: Tensor
    positive: Tensor
    asked: Tensor

    @property
    def fair(self) -> Tensor:
        """The positives that were not chosen for their scores."""
        return self.positive & ~self.asked

    @property
    def are_faint(self) -> bool:
        """Whether the fair positives hardly stand out from the library."""
        return bool(self.fair.sum() > 1 and self.scores[self.fair].mean() < FAINT)

    @classmethod
    def of(cls, query: Query, scores: Tensor) -> "HeldOut":
        """One of each group of copies, and none whose score is NaN."""
        first = ~(query.groups[:, None] == query.groups).tril(-1).any(1)
        return cls(*(part[first & ~scores.isnan()] for part in (scores, query.positive, query.asked)))


def ridge(x: Tensor, positive: Tensor, seen: Tensor, penalty: float) -> Tensor:
    """[F, D]: w = (X'X + penalty I)^-1 X'y on the rows of x [S, D] that each fit sees [F, S]; y is 1 or 0."""
    weights = []
    for rows in seen:
        own, y = x[rows], positive[rows].float()
        damping = penalty * torch.eye(min(own.shape))
        if len(own) <= x.shape[1]:
            weights.append(torch.linalg.solve(own @ own.T + damping, y) @ own)
        else:
            weights.append(torch.linalg.solve(own.T @ own + damping, y @ own))
    return torch.stack(weights)
