"""Names the pool's clusters jointly, so that classes which the rules make alike get clusters that look alike.

Kernel ridge regression is the mean of a Gaussian process. Its posterior also says how the unseen classes covary, which
matching each class on its own ignores: two siblings may lie far from their prediction, but hardly far from each other.
"""

from typing import NamedTuple

import torch
from torch import Tensor

SMALLEST_GAIN = 1e-5


class Posterior(NamedTuple):
    """Where the unseen classes lie, given the seen ones."""

    means: Tensor  # [U, E]
    precision: Tensor  # [U, U], shared by the E directions


def posterior(kernel: Tensor, ridge: float, prototypes: Tensor, seen: Tensor, unseen: Tensor) -> Posterior:
    """From the classes' kernel [K, K] and the `seen` rows of prototypes [K, E]. The ridge is the noise's variance."""
    known = seen | unseen
    noisy = kernel[known][:, known].double() + ridge * torch.eye(int(known.sum()), device=kernel.device)
    rows = torch.linalg.inv(noisy)[unseen[known]]
    precision, coupling = rows[:, unseen[known]], rows[:, seen[known]]
    means = -torch.linalg.solve(precision, coupling).to(prototypes) @ prototypes[seen]
    return Posterior(means, precision.to(prototypes))


def likeliest_order(directions: Tensor, text: Tensor, belief: Posterior) -> Tensor:
    """[U]: each class's cluster, from the clusters' unit directions [U, E] and their text scores [classes, clusters].

    This is a quadratic assignment. From the given order, it makes the best swap while one raises the log density.
    """
    means, precision = belief
    order = torch.arange(len(directions), device=directions.device)
    # The text counts against the cosine to a class's mean as it does in the score of an image.
    linear = precision @ means @ directions.T + (precision.diagonal() * means.norm(dim=1))[:, None] * text
    gram, curvature = directions @ directions.T, _gaps(precision) / 2
    for _ in range(len(order)):
        alike = gram[order][:, order]
        gains = -_gaps(linear[:, order] - precision @ alike) - curvature * _gaps(alike)
        if gains.max() < SMALLEST_GAIN:
            break
        pair = torch.stack(torch.unravel_index(gains.argmax(), gains.shape))
        order[pair] = order[pair.flip(0)]
    return order


def _gaps(matrix: Tensor) -> Tensor:
    """[U, U]: `m_ii + m_jj - m_ij - m_ji`, which for a Gram matrix is the squared distances."""
    return matrix.diagonal()[:, None] + matrix.diagonal() - matrix - matrix.T
