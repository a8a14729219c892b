"""An image that shows much more of some word than the positives do is probably about something else."""

from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core.classifiers.auto.sides import Sides
from ctx_core.classifiers.linear_algebra import Projection

STRIDE = 8  # every eighth word does as well as all of them, and a concept file has to carry them


class Distractors(NamedTuple):
    """excess(x) = log sum_r exp(sharpness * x . direction_r - offset_r). Concept files store it: never change it."""

    directions: Tensor  # [R, D] int8, shared by the batch
    sharpness: Tensor  # [B]
    offset: Tensor  # [B, R]

    def __call__(self, query: Tensor) -> Tensor:
        """[B, Q] from query [B, Q, D] of unit length."""
        return (query @ self.directions.to(query).T * self.sharpness[:, None, None] - self.offset[:, None]).logsumexp(
            -1
        )


class Rivals(NamedTuple):
    """The words that may distract."""

    levels: Tensor  # [R, D] int8
    step: Tensor
    read: Projection  # along the levels

    @classmethod
    def among(cls, directions: Tensor) -> "Rivals":
        step = directions[::STRIDE].abs().amax().clamp_min(1e-12) / 127
        levels = (directions[::STRIDE] / step).round()
        return cls(levels.to(torch.int8), step, Projection(levels.T))


def fit_distractors(support: Tensor, sides: Sides, rivals: Rivals, unit: Tensor) -> tuple[Distractors, Tensor]:
    """Distractors whose excess is zero halfway between the sides, and how much more of it the negatives have [B].

    Readings are relative to the positives' mean, in the `unit` [B, 1] of the words' readings.
    """
    sharpness = rivals.step / unit
    readings = rivals.read(support).mul_(sharpness[..., None])  # [B, S, R]
    centre = sides.share[:, :1] @ readings
    # A positive is nearer to a mean that includes it than a new one would be.
    positives = sides.count[:, :1]
    stretch = torch.where(sides.sign > 0, ((positives + 1) / (positives - 1).clamp_min(1)).sqrt(), 1)
    excess = sides.means(((readings - centre) * stretch[..., None]).logsumexp(-1))  # [B, 2]
    excess = torch.where(positives > 1, excess, excess[:, 1:])
    distractors = Distractors(rivals.levels, sharpness[:, 0], centre[:, 0] + excess.mean(1, keepdim=True))
    return distractors, excess[:, 1] - excess[:, 0]
