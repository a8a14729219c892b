"""The visual-semantic embedding and its losses: cross-entropy, the bias loss and the rules."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ctx_core import Task
from ctx_logic.formulas.compiler import RuleLoss
from ctx_logic.formulas.connectives import linear_margin
from ctx_logic.rules.predicates import Predicates
from ctx_logic.zeroshot.problem import Problem
from ctx_logic.zeroshot.scorer import Scorer

RANDOM_WIDTH = 256


@dataclass(frozen=True)
class Objective:
    scale: float  # gamma
    batch_size: int
    rank_all_classes: bool  # in the labelled images' softmax, rather than only the seen ones
    bias_weight: float = 0.0
    unseen_share: float = 1.0
    pool_labels: Tensor | None = None  # [N, K] soft, from clustering
    rules: list[tuple[RuleLoss, float]] = field(default_factory=list)  # each with its weight
    pool_rule_weight: float = 1.0
    concept_level: bool = False
    margins: tuple[float, float, float] = (0.0, 0.0, 0.0)  # start, stop, and the steps between them


def bias_loss(logits: Tensor, unseen: Tensor, share: float) -> Tensor:
    """`LSE(all) - LSE(unseen)` of logits [B, K], on the `share` of the images that look most unseen."""
    losses = logits.logsumexp(1) - logits.masked_fill(~unseen, -torch.inf).logsumexp(1)
    return losses.topk(round(share * len(losses)), largest=False, sorted=False).values.sum() / len(losses)


def random_start(problem: Problem, text_weight: float, seed: int) -> Scorer:
    """Random projections of the features and of the names' vectors, as in the paper."""
    generator, (n_concepts, width) = torch.Generator().manual_seed(seed), problem.vectors.shape
    shapes = (problem.images.features.shape[1], RANDOM_WIDTH), (width, RANDOM_WIDTH), (n_concepts, RANDOM_WIDTH)
    images, words, nameless = (torch.randn(shape, generator=generator).to(problem.vectors) for shape in shapes)
    prototypes = torch.where(problem.vectors.any(1, keepdim=True), problem.vectors @ words, nameless)
    return Scorer(images, problem.images.features.mean(0) @ images, normalize(prototypes, dim=1), text_weight)


def with_concepts(problem: Problem, scorer: Scorer) -> Scorer:
    """Adds a row for each hypernym and attribute, if missing: from the other classes' mean to its own classes' mean."""
    if len(scorer.prototypes) == len(problem.vectors):
        return scorer
    sets = problem.knowledge.sets.to(scorer.prototypes)
    contrast = normalize(sets, p=1, dim=1) - normalize(1 - sets, p=1, dim=1)
    prototypes = torch.cat([scorer.prototypes, normalize(contrast @ scorer.prototypes, dim=1)])
    return Scorer(scorer.projection, scorer.offset, prototypes, scorer.text_weight)


class Embedding(Task):
    """s(x, y) = cos(z + z Wx, c_y + e_y Wy), where z and c_y are the start's embeddings and e_y is y's word vector.

    Both projections start at zero, so weight decay pulls towards the start. A concept with no word vector learns one.
    With `narrow`, they act only within the span of the start's classes, which is much cheaper when those are few.
    """

    axes: Tensor
    inputs: Tensor
    beyond: Tensor
    text: Tensor
    labels: Tensor
    by_class: Tensor
    class_starts: Tensor
    class_sizes: Tensor
    anchors: Tensor
    lengths: Tensor
    vectors: Tensor
    nameless: Tensor
    unranked: Tensor
    unseen: Tensor

    def __init__(self, problem: Problem, start: Scorer, objective: Objective, narrow: bool) -> None:
        super().__init__()
        self.start, self.objective = with_concepts(problem, start), objective
        self.n_labelled, self.n_pool = len(problem.images), len(problem.pool or ())
        self.predicates = Predicates(problem.knowledge, [rule for rule, _ in objective.rules], objective.concept_level)
        parts = [problem.images] + ([problem.pool] if problem.pool else [])
        sizes = torch.bincount(problem.labels, minlength=len(problem.seen))
        classes = start.prototypes[: len(problem.seen)]
        axes = torch.linalg.qr(classes.T).Q if narrow else torch.eye(classes.shape[1], device=classes.device)
        inputs = torch.cat([start.embed(part) @ axes for part in parts])  # the labelled images, then the pool
        buffers = {
            "axes": axes,
            "inputs": inputs,
            "beyond": (1 - inputs.square().sum(1, keepdim=True)).clamp(min=1e-12),  # squared length off the axes
            "text": start.text_weight * torch.cat([part.text for part in parts]),
            "labels": problem.labels,
            "by_class": problem.labels.argsort(stable=True),
            "class_starts": (sizes.cumsum(0) - sizes)[problem.seen],
            "class_sizes": sizes[problem.seen],
            "anchors": self.start.prototypes @ axes,
            "lengths": self.start.prototypes.norm(dim=1, keepdim=True),
            "vectors": normalize(problem.vectors, dim=1),
            "nameless": ~problem.vectors.any(1, keepdim=True),
            "unranked": ~(problem.seen | (problem.unseen & objective.rank_all_classes)),
            "unseen": problem.unseen,
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)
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
        cosines = moved * (moved.square().sum(1, keepdim=True) + self.beyond[rows]).rsqrt() @ self.prototypes().T
        logits = concept_logits(cosines, self.text[rows], n_classes, objective.scale)  # [B, K + H + A]
        known, unknown = logits.split([len(labelled), len(pool)])

        loss = cross_entropy(known[:, :n_classes].masked_fill(self.unranked, -torch.inf), self.labels[labelled])
        loss = loss + self._rule_loss(known, margin)
        if self.n_pool:
            loss = loss + objective.bias_weight * bias_loss(unknown[:, :n_classes], self.unseen, objective.unseen_share)
            loss = loss + objective.pool_rule_weight * self._rule_loss(unknown, margin)
            if objective.pool_labels is not None:
                loss = loss + cross_entropy(unknown[:, :n_classes], objective.pool_labels[pool])
        return loss

    def _rule_loss(self, logits: Tensor, margin: Tensor) -> Tensor | float:
        """Summed over each image's instances of the rules, and averaged over the images."""
        tables = self.predicates(logits) if self.objective.rules else {}
        return sum(weight / len(logits) * rule(tables, margin) for rule, weight in self.objective.rules)

    def prototypes(self) -> Tensor:
        moved = torch.addmm(self.anchors, self.vectors, self.word_projection)
        return self.lengths * normalize(moved.addcmul(self.learned_vectors, self.nameless.to(moved.dtype)), dim=1)

    @torch.no_grad()
    def scorer(self) -> Scorer:
        start, change = self.start, self.axes @ self.image_projection @ self.axes.T
        projection, offset = start.projection + start.projection @ change, start.offset + start.offset @ change
        return Scorer(projection, offset, self.prototypes() @ self.axes.T, start.text_weight)


def concept_logits(cosines: Tensor, text: Tensor, n_classes: int, scale: float) -> Tensor:
    """`scale` times the cosines [B, K + H + A], after adding the weighted text term [B, K or 1] to the classes'."""
    return scale * (cosines + nn.functional.pad(text.expand(-1, n_classes), (0, cosines.shape[1] - n_classes)))
