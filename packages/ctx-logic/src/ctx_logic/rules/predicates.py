"""The logits of `isA`, `inside` and `member`, from an embedding's scores."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

import ctx_ops
from ctx_core.predictors import log_odds
from ctx_logic.formulas.compiler import RuleLoss
from ctx_logic.rules.knowledge import Knowledge

FACT = 50.0  # the logit of a known truth; finite, so that a rule which contradicts the facts has a finite loss


class Predicates(nn.Module):
    """From scores [B, K + H + A] of images against the concepts.

    `isA(x, class)` is the class's softmax probability. `isA(x, hypernym)` is a softmax over the hypernyms of its
    level, and over the classes that the level leaves out. `isA(x, attribute)` is the score itself.
    `inside(x, set)` is `ctx_ops.inside` of the class scores or, with `concept_level`, an `or` over the set's classes.
    """

    def __init__(self, knowledge: Knowledge, rules: Sequence[RuleLoss], concept_level: bool = False) -> None:
        super().__init__()
        n_classes, levels, sets = len(knowledge.classes), knowledge.levels, knowledge.sets
        self.concept_level = concept_level
        self.sizes = [n_classes, len(knowledge.hypernyms), len(knowledge.attributes)]
        is_class = torch.arange(sum(self.sizes)) < n_classes
        picks = [concept for rule in rules for _, concept in rule.reads.get("isA", [])]
        self.needs_classes = concept_level or any(is_class[pick].any() for pick in picks)

        left_out = [(~knowledge.under[level].any(0)).nonzero()[:, 0].tolist() for level in levels]
        rivals = [[n_classes + h for h in level] + rest for level, rest in zip(levels, left_out, strict=True)]
        self.level_sizes, self.rival_sizes = list(map(len, levels)), list(map(len, rivals))
        widest = int(sets.sum(1).max()) if concept_level and len(sets) else 0
        buffer = functools.partial(nn.Buffer, persistent=False)
        self.sets, self.member = buffer(sets), buffer(torch.where(sets.T, FACT, -FACT))
        self.set_members = buffer(torch.arange(n_classes).where(sets, n_classes).sort().values[:, :widest])  # K pads
        self.rivals = buffer(torch.tensor([concept for level in rivals for concept in level], dtype=torch.int64))
        self.restore = buffer(torch.tensor([h for level in levels for h in level], dtype=torch.int64).argsort())
        self.alone = buffer(torch.eye(max(self.rival_sizes, default=0), dtype=torch.bool))

    def forward(self, scores: Tensor) -> dict[str, Tensor]:
        classes, hypernyms, attributes = scores.split(self.sizes, 1)
        is_class = log_odds(classes) if self.needs_classes else classes.detach()  # no rule reads the latter
        if self.level_sizes:
            levels = zip(scores.index_select(1, self.rivals).split(self.rival_sizes, 1), self.level_sizes, strict=True)
            odds = [ctx_ops.inside(level, self.alone[:size, : level.shape[1]]) for level, size in levels]
            hypernyms = odds[0] if len(odds) == 1 else torch.cat(odds, 1).index_select(1, self.restore)
        if self.concept_level:
            inside = ctx_ops.margin_or(nn.functional.pad(is_class, (0, 1), value=-math.inf)[:, self.set_members], 0.0)
        else:
            inside = ctx_ops.inside(classes, self.sets)
        return {"isA": torch.cat([is_class, hypernyms, attributes], 1), "inside": inside, "member": self.member}
