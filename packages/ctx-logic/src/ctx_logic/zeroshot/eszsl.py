"""ESZSL (Romera-Paredes and Torr, 2015): a bilinear score from two ridge solves."""

import functools

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.search import Choice, Learned, calibrated, regression_options, search, trying
from ctx_logic.zeroshot.settings import ZeroShotSettings
from ctx_logic.zeroshot.training_set import FOLDS, TrainingSet


def learn_eszsl(train: TrainingSet, settings: ZeroShotSettings) -> Learned:
    def solve(train: TrainingSet, choice: Choice) -> ZeroShotPredictor:
        return eszsl(train, choice["ridge"], choice["shrinkage"], choice.get("text_weight", 0))

    choice, trial = search(regression_options(train, settings), trying(train.folds, solve), {}, passes=2)
    return calibrated(solve(train, choice), choice, train.folds, trial, settings.calibrate)


def eszsl(train: TrainingSet, ridge: float, shrinkage: float, text_weight: float) -> ZeroShotPredictor:
    """score = x V s, with V = (X'X + a I)^-1 X'Y S (S'S + ridge I)^-1 for one-hot Y and the seen class vectors S.

    X and S are centred, and `a` is `shrinkage` times the mean eigenvalue of X'X.
    """
    centre, variances, axes, sums = _moments(train)
    vectors = normalize(train.vectors[: len(train.seen)], dim=1)
    vectors = normalize(vectors - vectors.mean(0), dim=1)
    similarity = vectors[train.seen] @ vectors.T  # S (S'S + r)^-1 s = (S S' + r)^-1 S s
    system = similarity[:, train.seen] + ridge * torch.eye(len(similarity), device=similarity.device)
    to_seen = axes / (variances + shrinkage * variances.mean() + 1e-12) @ (axes.T @ sums.T)  # [D, S]
    prototypes = torch.linalg.solve(system, similarity).T
    return ZeroShotPredictor(to_seen, centre @ to_seen, prototypes, train.unseen, text_weight, cosine=False)


@functools.lru_cache(maxsize=FOLDS)
def _moments(train: TrainingSet) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The features' mean, the eigenvalues and eigenvectors of X'X, and Y'X."""
    centre = train.images.features.mean(0)
    centred = train.images.features - centre
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    return centre, variances.clamp(min=0), axes, train.class_sums(centred)[train.seen]
