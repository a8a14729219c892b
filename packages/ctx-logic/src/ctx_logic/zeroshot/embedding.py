"""The visual-semantic embedding and its losses: cross-entropy, the bias loss and the rules."""

from dataclasses import dataclass, field, replace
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

RANDOM_WIDTH = 256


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


def random_start(train: TrainingSet, text_weight: float, seed: int) -> ZeroShotPredictor:
    """Random projections of the features and of the names' vectors, as in CSNL's paper."""
    generator, (n_concepts, width) = torch.Generator().manual_seed(seed), train.vectors.shape
    shapes = (train.images.features.shape[1], RANDOM_WIDTH), (width, RANDOM_WIDTH), (n_concepts, RANDOM_WIDTH)
    images, words, nameless = (torch.randn(shape, generator=generator).to(train.vectors) for shape in shapes)
    prototypes = torch.where(train.vectors.any(1, keepdim=True), train.vectors @ words, nameless)
    offset = train.images.features.mean(0) @ images
    return ZeroShotPredictor(images, offset, normalize(prototypes, dim=1), train.unseen, text_weight)


def with_concepts(train: TrainingSet, predictor: ZeroShotPredictor) -> ZeroShotPredictor:
    """Adds a row for each hypernym and attribute, if missing: from the other classes' mean to its own classes' mean."""
    if len(predictor.prototypes) == len(train.vectors):
        return predictor
    sets = train.knowledge.sets.to(predictor.prototypes)
    contrast = normalize(sets, p=1, dim=1) - normalize(1 - sets, p=1, dim=1)
    prototypes = torch.cat([predictor.prototypes, normalize(contrast @ predictor.prototypes, dim=1)])
    return replace(predictor, prototypes=prototypes)


class Embedding(Task):
    """s(x, y) = cos(z + z Wx, c_y + e_y Wy), where z and c_y are the start's embeddings and e_y is y's word vector.

    Both projections start at zero, so weight decay pulls towards the start. A concept with no word vector learns one.
    With `narrow`, they act only within the span of the start's classes, which is much cheaper when those are few.
    """

    def __init__(self, train: TrainingSet, start: Start, objective: Objective, narrow: bool) -> None:
        super().__init__()
        self.start, self.objective = with_concepts(train, start.predictor), objective
        self.unseen_share, self.pool_labels = start.unseen_share, start.pool_labels
        self.n_labelled, self.n_pool = len(train.images), len(train.pool or ())
        self.predicates = Predicates(train.knowledge, [rule for rule, _ in objective.rules], objective.concept_level)
        parts = [train.images] + ([train.pool] if train.pool else [])
        sizes, classes = (
            torch.bincount(train.labels, minlength=len(train.seen)),
            self.start.prototypes[: len(train.seen)],
        )
        # Everything here is already on the device that trains, and none of it belongs in a checkpoint.
        self.axes = torch.linalg.qr(classes.T).Q if narrow else torch.eye(classes.shape[1], device=classes.device)
        self.inputs = torch.cat([self.start.embed(part) @ self.axes for part in parts])  # labelled, then the pool
        self.residual = (1 - self.inputs.square().sum(1, keepdim=True)).clamp(min=1e-12)  # squared, off the axes
        self.text = self.start.text_weight * torch.cat([part.text for part in parts])
        self.labels, self.by_class = train.labels, train.labels.argsort(stable=True)
        self.class_starts, self.class_sizes = (sizes.cumsum(0) - sizes)[train.seen], sizes[train.seen]
        self.anchors, self.lengths = self.start.prototypes @ self.axes, self.start.prototypes.norm(dim=1, keepdim=True)
        self.vectors, self.nameless = normalize(train.vectors, dim=1), ~train.vectors.any(1, keepdim=True)
        self.unseen, self.unranked = train.unseen, ~(train.seen | (train.unseen & objective.rank_all_classes))
        width = self.anchors.shape[1]
        self.image_projection = nn.Parameter(torch.zeros(width, width))
        self.word_projection = nn.Parameter(torch.zeros(self.vectors.shape[1], width))
        self.learned_vectors = nn.Parameter(torch.zeros(self.anchors.shape))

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
        inputs = self.inputs[rows]
        moved = torch.addmm(inputs, inputs, self.image_projection)
        cosines = moved * (moved.square().sum(1, keepdim=True) + self.residual[rows]).rsqrt() @ self.prototypes().T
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

    def prototypes(self) -> Tensor:
        moved = torch.addmm(self.anchors, self.vectors, self.word_projection)
        return self.lengths * normalize(moved.addcmul(self.learned_vectors, self.nameless.to(moved.dtype)), dim=1)

    @torch.no_grad()
    def predictor(self) -> ZeroShotPredictor:
        start, change = self.start, self.axes @ self.image_projection @ self.axes.T
        projection, offset = start.projection + start.projection @ change, start.offset + start.offset @ change
        return replace(start, projection=projection, offset=offset, prototypes=self.prototypes() @ self.axes.T)


def concept_logits(cosines: Tensor, text: Tensor, n_classes: int, scale: float) -> Tensor:
    """`scale` times the cosines [B, K + H + A], after adding the weighted text term [B, K or 1] to the classes'."""
    return scale * (cosines + nn.functional.pad(text.expand(-1, n_classes), (0, cosines.shape[1] - n_classes)))
