"""Several classes from a classifier of two: each against the rest. A yes-or-no concept is one such problem."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.base import BaseClassifier, State, checked_scores

ENOUGH_OTHERS = 300  # among three or more classes, each is set against this many of the rest, or as many as it has


def sides_of(labels: Tensor, binary: bool) -> Tensor:
    """[H, S] on the CPU, from labels [S]: 1 for the row's class, 0 for the rest, -1 for those that it does without."""
    labels = labels.cpu()
    if binary or not len(labels):
        return labels[None]
    sides = F.one_hot(labels).T.contiguous()
    for side in sides if len(sides) > 2 else ():
        others = (side == 0).nonzero()[:, 0]
        if len(others) > (enough := max(ENOUGH_OTHERS, int(side.sum()))):
            others = others[labels[others].argsort(stable=True)]
            side[others] = -1
            side[others[torch.arange(enough) * len(others) // enough]] = 0
    return sides


def class_scores(classifier: BaseClassifier, state: State, support: Tensor, sides: Tensor, query: Tensor) -> Tensor:
    """`classifier.score`, checked, with everything on the device of `query`."""
    state = {name: tensor.to(query.device) for name, tensor in state.items()}
    scores = classifier.score(state, support.to(query), sides.to(query.device), query)
    return checked_scores(classifier.name, scores, (len(query), len(sides))).to(query)


def class_logits(logits: Tensor) -> Tensor:
    """Log probabilities [N, C] of equally likely classes, from balanced logits [N, H]. One column gives (no, yes)."""
    if (count := logits.shape[1]) == 1:
        return F.logsigmoid(torch.cat([-logits, logits], 1))
    return F.logsigmoid(logits - math.log(count - 1)).log_softmax(1)
