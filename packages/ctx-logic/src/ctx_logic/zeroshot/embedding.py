"""The losses of a visual-semantic embedding: cross-entropy, the bias loss and the rules."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ctx_core import Task
from ctx_logic.formulas.compiler import RuleLoss
from ctx_logic.formulas.connectives import linear_margin
from ctx_logic.rules.predicates import Predicates
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.training_set import TrainingSet


class Start(NamedTuple):
    predictor: ZeroShotPredictor
    unseen_share: float = 1.0  # of the pool
    pool_labels: Tensor | None = None  # [N, K] soft, from clustering


@dataclass(frozen=True)
class Objective:
    scale: float  # gamma
    batch_size: int
    rank_all_classes: bool  # in the labelled images' softmax, rather than only the seen ones
    bias_weight: float = 0.0
    rules: list[tuple[RuleLoss, float]] = field(default_factory=list)  # each with its weight
    pool_rule_weight: float = 1.0
    concept_level: bool = False
    margins: tuple[float, float, float] = (0.0, 0.0, 0.0)  # start, stop, and the steps between them


def bias_loss(logits: Tensor, unseen: Tensor, share: float) -> Tensor:
    """`LSE(all) - LSE(unseen)` of logits [B, K], on the `share` of the images that look most unseen."""
    losses = logits.logsumexp(1) - logits.masked_fill(~unseen, -torch.inf).logsumexp(1)
    return losses.topk(round(share * len(losses)), largest=False, sorted=False).values.sum() / len(losses)


class Embedding(Task, ABC):
    """The batches and the loss. A subclass says how images and concepts are embedded."""

    def __init__(self, train: TrainingSet, start: Start, objective: Objective) -> None:
        super().__init__()
        self.objective, self.unseen_share, self.pool_labels = objective, start.unseen_share, start.pool_labels
        self.n_labelled, self.n_pool = len(train.images), len(train.pool or ())
        self.predicates = Predicates(train.knowledge, [rule for rule, _ in objective.rules], objective.concept_level)
        # Everything here is already on the device that trains, and none of it belongs in a checkpoint.
        self.parts = [train.images] + ([train.pool] if train.pool else [])  # rows count through both
        self.text = start.predictor.text_weight * torch.cat([part.text for part in self.parts])
        sizes = torch.bincount(train.labels, minlength=len(train.seen))
        self.labels, self.by_class = train.labels, train.labels.argsort(stable=True)
        self.class_starts, self.class_sizes = (sizes.cumsum(0) - sizes)[train.seen], sizes[train.seen]
        self.vectors, self.nameless = normalize(train.vectors, dim=1), ~train.vectors.any(1, keepdim=True)
        self.unseen, self.unranked = train.unseen, ~(train.seen | (train.unseen & objective.rank_all_classes))

    @abstractmethod
    def embed(self, rows: Tensor) -> Tensor:
        """[B, E] for those images. Their products with the prototypes are the cosines."""

    @abstractmethod
    def prototypes(self) -> Tensor:
        """[K + H + A, E]"""

    @abstractmethod
    def predictor(self) -> ZeroShotPredictor:
        """The model as it stands."""

    def batch(self, step: int) -> tuple[Tensor, ...]:
        """Rows of labelled images, every class being equally likely; rows of the pool; the margin."""
        size, device = self.objective.batch_size, self.labels.device
        classes = torch.randint(len(self.class_sizes), (size,)).to(device)
        within = torch.randint(1 << 40, (size,)).to(device) % self.class_sizes[classes]
        pool = torch.randint(self.n_pool, (size,)) if self.n_pool else torch.zeros(0, dtype=torch.int64)
        margin = torch.tensor(float(linear_margin(step, *self.objective.margins)))
        return self.by_class[self.class_starts[classes] + within], pool, margin

    def forward(self, *batch: Tensor) -> Tensor:
        labelled, pool, margin = batch
        objective, rows, n_classes = self.objective, torch.cat([labelled, self.n_labelled + pool]), len(self.unseen)
        cosines = self.embed(rows) @ self.prototypes().T
        logits = concept_logits(cosines, self.text[rows], n_classes, objective.scale)  # [B, K + H + A]
        known, unknown = logits.split([len(labelled), len(pool)])

        loss = cross_entropy(known[:, :n_classes].masked_fill(self.unranked, -torch.inf), self.labels[labelled])
        loss = loss + self._rule_loss(known, margin)
        if self.n_pool:
            loss = loss + objective.bias_weight * bias_loss(unknown[:, :n_classes], self.unseen, self.unseen_share)
            loss = loss + objective.pool_rule_weight * self._rule_loss(unknown, margin)
            if self.pool_labels is not None:
                loss = loss + cross_entropy(unknown[:, :n_classes], self.pool_labels[pool])
        return loss

    def _rule_loss(self, logits: Tensor, margin: Tensor) -> Tensor | float:
        """Summed over each image's instances of the rules, and averaged over the images."""
        tables = self.predicates(logits) if self.objective.rules else {}
        return sum(weight / len(logits) * rule(tables, margin) for rule, weight in self.objective.rules)


def concept_logits(cosines: Tensor, text: Tensor, n_classes: int, scale: float) -> Tensor:
    """`scale` times the cosines [B, K + H + A], after adding the weighted text term [B, K or 1] to the classes'."""
    return scale * (cosines + nn.functional.pad(text.expand(-1, n_classes), (0, cosines.shape[1] - n_classes)))
