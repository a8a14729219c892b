"""A head tells one class from the rest. A yes-or-no concept has one head; several classes have one each."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.auto import Auto, Boundary
from ctx_core.backbones import Backbone
from ctx_core.classifiers import Classifier, checked_scores, normalized
from ctx_core.evaluation.entrants import Entrant
from ctx_core.features.digests import file_fingerprint
from ctx_core.training.runs import MODEL

ENOUGH_OTHERS = 300  # among three or more classes, a head sees this many of the rest, or as many as its class has


@dataclass
class Boundaries:
    """The heads of `auto`. They need neither the backbone nor the words again."""

    support: Tensor  # [S, D]
    each: list[Boundary]  # with B = 1; those with rivals take features of unit length

    def __call__(self, features: Tensor) -> Tensor:
        """Logits [N, heads] from raw features [N, D], in their dtype and on their device."""
        support, logits = self.support.to(features), []
        if self.each[0].rivals:
            support, features = F.normalize(support, dim=1), F.normalize(features, dim=1)
        for boundary in (boundary.like(features) for boundary in self.each):
            used = boundary.pull[0] != 0
            logits.append(boundary._replace(pull=boundary.pull[:, used])(support[None, used], features[None]))
        return torch.cat(logits).T


@dataclass
class Episodic:
    """The heads of any other classifier, which is shown the examples again for every batch."""

    support: Tensor  # [S, D]
    sides: Tensor  # [heads, S]
    classifier: Classifier
    name: str

    def __call__(self, features: Tensor) -> Tensor:
        """Scores [N, heads] from raw features [N, D]."""
        support, query = self.support.to(features)[None], features[None]
        scores = [
            checked_scores(self.name, self.classifier(support[:, side >= 0], side[None, side >= 0], query), query)
            for side in self.sides.to(features.device)
        ]
        return torch.cat(scores).T.float()


def fit_heads(
    classifier: Classifier, name: str, support: Tensor, labels: Tensor, binary: bool
) -> Boundaries | Episodic:
    """From support [S, D] and labels [S], in which every class from 0 up occurs."""
    sides = head_sides(labels, binary)
    if not isinstance(classifier, Auto):
        return Episodic(support, sides, classifier, name)
    prepared, fitted = classifier.prepare(support), []
    for side in sides.to(support.device):
        boundary = classifier.fit(prepared[None, side >= 0], side[None, side >= 0])
        fitted.append(boundary._replace(pull=support.new_zeros(1, len(side)).masked_scatter(side >= 0, boundary.pull)))
    return Boundaries(support, fitted)


def head_sides(labels: Tensor, binary: bool) -> Tensor:
    """[heads, S] on the CPU: 1 for the head's class, 0 for the rest, and -1 for those that it does without."""
    labels = labels.cpu()
    if binary:
        return labels[None]
    sides = F.one_hot(labels).T.contiguous()
    for side in sides if len(sides) > 2 else ():
        others = (side == 0).nonzero()[:, 0]
        if len(others) > (enough := max(ENOUGH_OTHERS, int(side.sum()))):
            others = others[labels[others].argsort(stable=True)]
            side[others] = -1
            side[others[torch.arange(enough) * len(others) // enough]] = 0
    return sides


def class_logits(head_logits: Tensor) -> Tensor:
    """Log probabilities [N, C] of equally likely classes, from balanced logits [N, heads]. One head gives (no, yes)."""
    if (heads := head_logits.shape[1]) == 1:
        return F.logsigmoid(torch.cat([-head_logits, head_logits], 1))
    return F.logsigmoid(head_logits - math.log(heads - 1)).log_softmax(1)


def classifier_of(entrant: Entrant, backbone: Backbone | None) -> Classifier:
    """The paper's classifiers get its standardization, and a run's gets raw features."""
    return normalized(entrant.create(backbone), entrant.norms[0])


def identity_of(entrant: Entrant) -> tuple[str, str | None]:
    """The name that finds a classifier again from any folder, and for a run the fingerprint of its weights."""
    if entrant.run is None:
        return entrant.name, None
    weights = Path(entrant.run.path, MODEL)
    return str(entrant.run.path.resolve()), file_fingerprint(weights) if weights.exists() else None
