"""The logits of `isA`, `inside` and `member`, from an embedding's scores."""

import math

import torch
from torch import Tensor, nn

import ctx_ops
from ctx_logic.rules.knowledge import Knowledge

FACT = 50.0  # the logit of a known truth; finite, so that a rule which contradicts the facts has a finite loss


def softmax_odds(scores: Tensor) -> Tensor:
    """log(p / (1 - p)) for p = softmax(scores [..., K]), exact even where p rounds to 1."""
    is_top = torch.zeros_like(scores, dtype=torch.bool).scatter_(-1, scores.argmax(-1, keepdim=True), True)
    log_p = scores.log_softmax(-1)
    others = log_p.masked_fill(is_top, -math.inf)
    return log_p - torch.where(is_top, others.logsumexp(-1, keepdim=True), (-others.exp()).log1p())


class Predicates(nn.Module):
    """From scores [B, K + H + A] of images against the concepts.

    `isA(x, class)` is the class's softmax probability. `isA(x, hypernym)` is a softmax over the hypernyms of its
    level, and over the classes that the level leaves out. `isA(x, attribute)` is the score itself.
    `inside(x, set)` is `ctx_ops.inside` of the class scores or, with `concept_level`, an `or` over the set's classes.
    """

    sets: Tensor
    rivals: Tensor
    restore: Tensor
    set_members: Tensor

    def __init__(self, knowledge: Knowledge, concept_level: bool = False) -> None:
        super().__init__()
        self.concept_level = concept_level
        self.sizes = [len(knowledge.classes), len(knowledge.hypernyms), len(knowledge.attributes)]
        self.level_sizes = [len(level) for level in knowledge.levels]
        n_classes = len(knowledge.classes)
        left_out = [(~knowledge.under[level].any(0)).nonzero()[:, 0].tolist() for level in knowledge.levels]
        rivals = [[n_classes + h for h in level] + rest for level, rest in zip(knowledge.levels, left_out, strict=True)]
        self.rival_sizes = list(map(len, rivals))
        order = torch.tensor([h for level in knowledge.levels for h in level], dtype=torch.int64)
        widest = int(knowledge.sets.sum(1).max()) if len(knowledge.sets) else 0
        members = torch.arange(n_classes).where(knowledge.sets, n_classes).sort().values[:, :widest]  # padded with K
        self.register_buffer("sets", knowledge.sets, persistent=False)
        self.register_buffer("set_members", members, persistent=False)
        self.register_buffer("rivals", order.new_tensor([c for level in rivals for c in level]), persistent=False)
        self.register_buffer("restore", order.argsort(), persistent=False)

    def forward(self, scores: Tensor) -> dict[str, Tensor]:
        classes, hypernyms, attributes = scores.split(self.sizes, 1)
        is_class = softmax_odds(classes)
        if self.level_sizes:
            levels = scores.index_select(1, self.rivals).split(self.rival_sizes, 1)
            odds = [  # zero when all rivals are equally likely, like `inside`
                softmax_odds(level)[:, :size] + math.log(level.shape[1] - 1)
                for level, size in zip(levels, self.level_sizes, strict=True)
            ]
            hypernyms = torch.cat(odds, 1).index_select(1, self.restore)
        if self.concept_level:
            inside = ctx_ops.margin_or(nn.functional.pad(is_class, (0, 1), value=-math.inf)[:, self.set_members], 0.0)
        else:
            inside = ctx_ops.inside(classes, self.sets)
        member = torch.where(self.sets.T, FACT, -FACT).to(scores.dtype)
        return {"isA": torch.cat([is_class, hypernyms, attributes], 1), "inside": inside, "member": member}
