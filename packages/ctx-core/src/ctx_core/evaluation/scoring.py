"""Runs a classifier over episodes, and turns scores into an accuracy."""

import math

import torch
from torch import Tensor

from ctx_core.classifiers import Classifier
from ctx_core.classifiers.base import checked_scores
from ctx_core.episodes import Episodes
from ctx_core.results import Estimate
from ctx_core.runtime import keep_freed_memory

CHUNK_BYTES = {"cpu": 8 << 20, "cuda": 512 << 20}  # on a CPU, gathered features should still be in its cache


@torch.no_grad()
def score_episodes(classifier: Classifier, features: Tensor, episodes: Episodes, name: str = "in use") -> Tensor:
    """Scores [E, Q] on the CPU, computed on the device of `features` [N, D]."""
    keep_freed_memory()
    episode_bytes = (episodes.support.shape[1] + episodes.query.shape[1]) * features[0].nbytes
    size = max(1, CHUNK_BYTES.get(features.device.type, 64 << 20) // episode_bytes)
    parts = (part.to(features.device).split(size) for part in (episodes.support, episodes.labels, episodes.query))
    scores = [
        classifier(torch.embedding(features, support), labels, torch.embedding(features, query))
        for support, labels, query in zip(*parts, strict=True)
    ]
    return checked_scores(name, torch.cat(scores), episodes.query.shape).float().cpu()


def accuracy(scores: Tensor, episodes: Episodes) -> Estimate:
    """The mean over problems, in percent. The interval is 1.96 standard errors, with the problem as the unit."""
    each = per_problem(((scores > 0) == (episodes.query_labels == 1)).double(), episodes)
    error = each.std().item() / math.sqrt(len(each)) if len(each) > 1 else 1.0
    return Estimate(100 * each.mean().item(), min(100.0, 196 * error))


def per_problem(values: Tensor, episodes: Episodes) -> Tensor:
    """The mean of `values` [E, Q] within each problem."""
    return torch.bincount(episodes.problem, values.mean(1)) / torch.bincount(episodes.problem)
