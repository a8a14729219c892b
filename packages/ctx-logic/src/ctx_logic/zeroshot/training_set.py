"""What a learner may see, and imitations of it in which some seen classes play the unseen ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.rules.knowledge import Knowledge

HELD_OUT_SHARE = 0.2  # of each seen class's images
FOLDS = 8
VALIDATION_IMAGES = 6000  # the folds draw on about this many, and on at least `FEWEST_IMAGES` of each class
FEWEST_IMAGES = 20
BETWEEN_WEIGHT = 0.3  # unseen classes differ from their predictions in the directions that seen classes differ in


@dataclass(frozen=True)
class Images:
    features: Tensor  # [N, D]
    text: Tensor  # [N, K] cosines to the class names in the backbone's own space; [N, 1] zeros if it has none

    @classmethod
    def of(cls, features: Tensor, text: Tensor | None, basis: Tensor | None = None) -> "Images":
        """A backbone's features [N, D] at unit length, on `basis` [D, R], beside their cosines to `text` [K, D]."""
        unit = normalize(features, dim=1)
        cosines = unit.new_zeros(len(unit), 1) if text is None else unit @ text.T
        return cls(unit if basis is None else unit @ basis, cosines)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Tensor | slice) -> "Images":
        return Images(self.features[rows], self.text[rows])


class Scatter(NamedTuple):
    means: Tensor  # [K, D] of each seen class, less `centre`; zero for the others
    centre: Tensor  # [D]
    variances: Tensor  # [D] and
    axes: Tensor  # [D, D] diagonalize the within-class covariance plus `BETWEEN_WEIGHT` of the between-class one


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """It holds no label of an unseen class. In a validation fold, the truly unseen classes are in neither mask."""

    knowledge: Knowledge
    vectors: Tensor  # [K + H + A, W] of the concepts' names; zero where there is none
    seen: Tensor  # [K] bool
    unseen: Tensor  # [K] bool
    images: Images
    labels: Tensor  # [N]
    pool: Images | None = None  # unlabelled
    unseen_share: float | None = None  # of the pool, if it is known
    seed: int = 0  # of the folds

    def class_sums(self, rows: Tensor) -> Tensor:
        """[K, D] from a row [N, D] for each labelled image."""
        return rows.new_zeros(len(self.seen), rows.shape[1]).index_add_(0, self.labels, rows)

    @cached_property
    def folds(self) -> list["Fold"]:
        return _validation_folds(self)

    @cached_property
    def scatter(self) -> Scatter:
        features, counts = self.images.features, torch.bincount(self.labels, minlength=len(self.seen))
        means = self.class_sums(features) / counts.clamp(min=1)[:, None]
        within, centre = features - means[self.labels], means[self.seen].mean(0)
        means = (means - centre) * self.seen[:, None]
        covariance = within.T @ within / len(within) + BETWEEN_WEIGHT * means.T @ means / self.seen.sum()
        variances, axes = torch.linalg.eigh(covariance)
        return Scatter(means, centre, variances.clamp(min=0), axes)


class Fold(NamedTuple):
    train: TrainingSet
    images: Images  # of its seen and its unseen classes; none is among its labelled images
    labels: Tensor


def _validation_folds(train: TrainingSet) -> list[Fold]:
    """Each fold hides as many seen classes as there are unseen ones, up to a quarter, spread over the hierarchy."""
    generator, device = torch.Generator().manual_seed(train.seed), train.labels.device
    labels, seen = train.labels.cpu(), train.seen.cpu().nonzero()[:, 0]
    n_hidden = min(max(2, min(int(train.unseen.sum()), len(seen) // 4)), len(seen) - 2)
    counts = torch.bincount(labels)[labels]
    kept = (counts * min(1, VALIDATION_IMAGES / len(labels))).clamp(min=FEWEST_IMAGES).minimum(counts)
    rank = _rank_in_class(labels, generator)
    used, tested = rank < kept, rank < (kept * HELD_OUT_SHARE).round().clamp(min=1) * (counts > 1)

    hidden_sets: list[Tensor] = []
    while len(hidden_sets) < FOLDS:
        dealt, stride = _siblings_together(train.knowledge, seen, generator), len(seen) // n_hidden
        hidden_sets += [dealt[start::stride][:n_hidden] for start in range(stride)]
    folds = []
    for classes in hidden_sets[:FOLDS]:
        hidden = torch.zeros(len(train.seen), dtype=torch.bool).index_fill_(0, classes, True)
        fitted, test = (used & ~hidden[labels] & ~tested).to(device), (used & (hidden[labels] | tested)).to(device)
        hidden = hidden.to(device)
        only_unseen = train.unseen_share == 1
        pool = None if train.pool is None else train.images[test & hidden[train.labels] if only_unseen else test]
        inner = replace(train, images=train.images[fitted], labels=train.labels[fitted], pool=pool)
        inner = replace(inner, seen=train.seen & ~hidden, unseen=hidden, unseen_share=1.0 if only_unseen else None)
        folds.append(Fold(inner, train.images[test], train.labels[test]))
    return folds


def _rank_in_class(labels: Tensor, generator: torch.Generator) -> Tensor:
    """[N]: a random numbering from 0 of each class's images."""
    shuffled = torch.randperm(len(labels), generator=generator)
    order, counts = shuffled[labels[shuffled].argsort(stable=True)], torch.bincount(labels)
    return order.argsort() - (counts.cumsum(0) - counts)[labels]


def _siblings_together(knowledge: Knowledge, classes: Tensor, generator: torch.Generator) -> Tensor:
    order = classes[torch.randperm(len(classes), generator=generator)]
    for level in reversed(knowledge.levels):
        group = (knowledge.under[level] * torch.arange(1, len(level) + 1)[:, None]).sum(0)
        order = order[group[order].argsort(stable=True)]
    return order
