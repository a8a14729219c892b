"""The embedding that needs no gradient: whiten the images, then predict where each unseen class lies.

The prediction is kernel ridge regression from what is known about a class to the direction of its images' mean.
"""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.zeroshot.problem import Problem
from ctx_logic.zeroshot.scorer import Scorer

NAME_SHARPNESS = 0.5
INTERCEPT = 10.0  # a constant in the kernel, so that the mean of all classes is hardly penalised
TINY = 1e-12


def class_kernel(vectors: Tensor, priors: Iterable[tuple[float, Tensor]]) -> Tensor:
    """[K, K]: `exp(cos / 2)` of the class vectors [K, W], plus `strength * T T'` for each prior's traits T [K, any].

    Each term is scaled to unit variance over the classes before it is weighed.
    """

    def standardized(kernel: Tensor) -> Tensor:
        return kernel / (kernel.diagonal().mean() - kernel.mean()).clamp(min=1e-4)

    unit = normalize(vectors, dim=1)
    unit = normalize(unit - unit.mean(0), dim=1)
    kernel = standardized((NAME_SHARPNESS * (unit @ unit.T - 1)).exp())
    for strength, traits in priors:
        centred = traits.to(kernel) - traits.to(kernel).mean(0)
        kernel = kernel + strength * standardized(centred @ centred.T)
    return kernel + INTERCEPT


def closed_form(problem: Problem, kernel: Tensor, ridge: float, shrinkage: float, text_weight: float) -> Scorer:
    """`shrinkage` adds that multiple of the mean variance to every direction before whitening."""
    spread, seen = problem.spread, problem.seen
    projection = spread.axes * (spread.variances + shrinkage * spread.variances.mean() + TINY).rsqrt()
    known = normalize(spread.means[seen] @ projection, dim=1)
    system = kernel[seen][:, seen] + ridge * torch.eye(len(known), device=known.device)
    prototypes = normalize(torch.linalg.solve(system, kernel[seen]).T @ known, dim=1)
    prototypes[seen] = known
    return Scorer(projection, spread.centre @ projection, prototypes, text_weight)


def distrusted(scorer: Scorer, unseen: Tensor, trust: float) -> Scorer:
    """Draws the unseen prototypes towards their mean. With no `trust`, the text term alone ranks those classes."""
    predicted = scorer.prototypes[unseen]
    drawn = predicted.mean(0).lerp(predicted, trust)
    return replace(scorer, prototypes=scorer.prototypes.index_put((unseen,), drawn))
