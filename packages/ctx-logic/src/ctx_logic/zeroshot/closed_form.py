"""The embedding that needs no gradient: whiten the images, then predict where each unseen class lies.

The prediction is kernel ridge regression from what is known about a class to the direction of its images' mean.
"""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.training_set import TrainingSet

RBF_GAMMA = 0.5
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
    kernel = standardized((RBF_GAMMA * (unit @ unit.T - 1)).exp())
    for strength, traits in priors:
        centred = traits.to(kernel) - traits.to(kernel).mean(0)
        kernel = kernel + strength * standardized(centred @ centred.T)
    return kernel + INTERCEPT


def closed_form(
    train: TrainingSet, kernel: Tensor, ridge: float, shrinkage: float, text_weight: float
) -> ZeroShotPredictor:
    """`shrinkage` adds that multiple of the mean variance to every direction before whitening."""
    scatter, seen = train.scatter, train.seen
    projection = scatter.axes * (scatter.variances + shrinkage * scatter.variances.mean() + TINY).rsqrt()
    known = normalize(scatter.means[seen] @ projection, dim=1)
    system = kernel[seen][:, seen] + ridge * torch.eye(len(known), device=known.device)
    prototypes = normalize(torch.linalg.solve(system, kernel[seen]).T @ known, dim=1)
    prototypes[seen] = known
    return ZeroShotPredictor(projection, scatter.centre @ projection, prototypes, train.unseen, text_weight)


def shrink_to_mean(predictor: ZeroShotPredictor, spread: float) -> ZeroShotPredictor:
    """Keeps this share of the unseen prototypes' spread about their mean. At 0, the text term alone ranks them."""
    predicted = predictor.prototypes[predictor.unseen]
    shrunk = predicted.mean(0).lerp(predicted, spread)
    return replace(predictor, prototypes=predictor.prototypes.index_put((predictor.unseen,), shrunk))
