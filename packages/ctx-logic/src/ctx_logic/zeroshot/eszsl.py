"""ESZSL (Romera-Paredes and Torr, 2015): a bilinear score from two ridge solves."""

import functools

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.zeroshot.problem import FOLDS, Problem
from ctx_logic.zeroshot.scorer import Scorer


def eszsl(problem: Problem, ridge: float, shrinkage: float, text_weight: float) -> Scorer:
    """score = x V s, with V = (X'X + a I)^-1 X'Y S (S'S + ridge I)^-1 for one-hot Y and the seen class vectors S.

    X and S are centred, and `a` is `shrinkage` times the mean eigenvalue of X'X.
    """
    centre, variances, axes, sums = _moments(problem)
    vectors = normalize(problem.vectors[: len(problem.seen)], dim=1)
    vectors = normalize(vectors - vectors.mean(0), dim=1)
    similarity = vectors[problem.seen] @ vectors.T  # S (S'S + r)^-1 s = (S S' + r)^-1 S s
    system = similarity[:, problem.seen] + ridge * torch.eye(len(similarity), device=similarity.device)
    to_seen = axes / (variances + shrinkage * variances.mean() + 1e-12) @ (axes.T @ sums.T)  # [D, S]
    return Scorer(to_seen, centre @ to_seen, torch.linalg.solve(system, similarity).T, text_weight, cosine=False)


@functools.lru_cache(maxsize=FOLDS)
def _moments(problem: Problem) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The features' mean, the eigenvalues and eigenvectors of X'X, and Y'X."""
    centre = problem.images.features.mean(0)
    centred = problem.images.features - centre
    sums = centred.new_zeros(len(problem.seen), len(centre)).index_add_(0, problem.labels, centred)
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    return centre, variances.clamp(min=0), axes, sums[problem.seen]
