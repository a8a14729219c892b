"""Runs a classifier over episodes, and turns scores into an accuracy."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ctx_core.classifiers import Classifier
from ctx_core.classifiers.base import checked_scores, with_defaults
from ctx_core.classifiers.ways import ClassNames, Ways
from ctx_core.episodes import Episodes, MulticlassEpisodes
from ctx_core.results import Estimate
from ctx_core.runtime import keep_freed_memory

CHUNK_BYTES = {"cpu": 8 << 20, "cuda": 512 << 20}  # on a CPU, gathered features should still be in its cache
MULTICLASS_CHUNK_BYTES = CHUNK_BYTES | {"cpu": 2 << 20}  # these are mostly queries, which are read only once
SCORES_AT_ONCE = 1 << 20


@torch.no_grad()
def score_episodes(classifier: Classifier, features: Tensor, episodes: Episodes, name: str = "in use") -> Tensor:
    """Scores [E, Q] on the CPU, computed on the device of `features` [N, D]."""
    chunks = _split(episodes, _fitting(features, episodes, CHUNK_BYTES), features.device)
    scores = [classifier(*_gathered(features, *chunk)) for chunk in chunks]
    return checked_scores(name, torch.cat(scores), episodes.query.shape).float().cpu()


@torch.no_grad()
def classify_episodes(
    classifier: Classifier,
    features: Tensor,
    episodes: MulticlassEpisodes,
    name: str = "in use",
    class_names: ClassNames | None = None,
) -> Tensor:
    """Each query's way [E, Q] on the CPU, computed on the device of `features` [N, D]."""
    classifier, chosen = with_defaults(classifier), []

    def told(classes: Tensor) -> Ways:
        return Ways(episodes.ways, class_names, classes) if class_names else Ways(episodes.ways)

    size = max(1, SCORES_AT_ONCE // (episodes.query.shape[1] * episodes.ways))
    for support, labels, query, classes in _split(episodes, size, features.device, episodes.classes):
        scores = classifier.multiclass_by_rows(features, support, labels, query, told(classes))
        if scores is None:
            size = _fitting(features, episodes, MULTICLASS_CHUNK_BYTES)
            chunks = zip(*(part.split(size) for part in (support, labels, query, classes)), strict=True)
            scores = torch.cat(
                [classifier.multiclass(*_gathered(features, *chunk), told(own)) for *chunk, own in chunks]
            )
        chosen.append(checked_scores(name, scores, (*query.shape, episodes.ways)).max(-1).indices)
    return torch.cat(chosen).cpu()


def _fitting(features: Tensor, episodes: Episodes, budget: dict[str, int]) -> int:
    """How many episodes' features to gather at a time."""
    episode_bytes = (episodes.support.shape[1] + episodes.query.shape[1]) * features[0].nbytes
    return max(1, budget.get(features.device.type, 64 << 20) // episode_bytes)


def _split(episodes: Episodes, size: int, device: torch.device, *more: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Support, labels and query of `size` episodes at a time, then their rows of `more`."""
    keep_freed_memory()
    parts = (episodes.support, episodes.labels, episodes.query, *more)
    return zip(*(part.to(device).split(size) for part in parts), strict=True)


def _gathered(features: Tensor, support: Tensor, labels: Tensor, query: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return torch.embedding(features, support), labels.contiguous(), torch.embedding(features, query)


def accuracy(scores: Tensor, episodes: Episodes) -> Estimate:
    """The mean over problems, in percent. The interval is 1.96 standard errors, with the problem as the unit."""
    return percent(per_problem(((scores > 0) == (episodes.query_labels == 1)).double(), episodes))


def percent(shares: Tensor) -> Estimate:
    """The mean of independent observations [N], with 1.96 standard errors."""
    error = shares.std().item() / math.sqrt(len(shares)) if len(shares) > 1 else 1.0
    return Estimate(100 * shares.mean().item(), min(100.0, 196 * error))


def per_problem(values: Tensor, episodes: Episodes) -> Tensor:
    """The mean of `values` [E, Q] within each problem."""
    return torch.bincount(episodes.problem, values.mean(1)) / torch.bincount(episodes.problem)
