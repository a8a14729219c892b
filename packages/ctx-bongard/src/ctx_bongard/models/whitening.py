"""A fixed change of coordinates, fitted on the training concepts, in which distances follow concepts better."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SHRINKAGE = 5.0  # added to the eigenvalues of the within-concept correlation, whose mean is 1
CONCEPT_BOOST = 0.1  # extra squared length along the directions that separate the training concepts


class Whitening(nn.Module):
    """unit((unit(f) - mean) @ matrix) * sqrt(D). Until it is fitted, that only fixes the length."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("matrix", torch.zeros(channels, channels).fill_diagonal_(1))

    def forward(self, features: Tensor) -> Tensor:
        white = (F.normalize(features, dim=-1) - self.mean) @ self.matrix
        return F.normalize(white.float(), dim=-1) * len(self.mean) ** 0.5

    def fit(self, features: Tensor, concepts: Sequence[Sequence[int]]) -> None:
        """Damps what varies within a concept and stresses what varies between them. A concept is a list of rows."""
        unit = F.normalize(features, dim=-1)
        means = torch.stack([unit[list(rows)].mean(0) for rows in concepts])
        residuals = torch.cat([unit[list(rows)] - mean for rows, mean in zip(concepts, means, strict=True)])
        variance = residuals.var(0)
        scale = (variance + 0.01 * variance.mean() + 1e-12).rsqrt()  # a nearly constant channel must not explode
        residuals *= scale
        whiten = scale[:, None] * _power(residuals.T @ residuals / len(residuals), SHRINKAGE, -0.5)

        self.mean.copy_(means.mean(0))
        centres = (means - self.mean) @ whiten
        images = (unit[[row for rows in concepts for row in rows]] - self.mean) @ whiten
        between = centres.T @ centres
        share = ((images @ between) * images).sum() / images.square().sum().clamp_min(1e-12)
        self.matrix.copy_(whiten @ _power(between * (CONCEPT_BOOST / share.clamp_min(1e-12)), 1.0, 0.5))


def _power(matrix: Tensor, shift: float, exponent: float) -> Tensor:
    """(matrix + shift I)^exponent, for a symmetric matrix without negative eigenvalues."""
    values, vectors = torch.linalg.eigh(matrix.double())
    return (vectors * (values.clamp_min(0) + shift) ** exponent @ vectors.T).float()
