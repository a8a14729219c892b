"""Tip-Adapter, without training (Zhang et al., 2022)."""

from torch import Tensor

from ctx_core.classifiers.base import MulticlassClassifier
from ctx_core.classifiers.text import text_logits
from ctx_core.classifiers.ways import Ways, class_means, doublings, unit_length


class TipAdapter(MulticlassClassifier):
    """The names' logits + alpha * the mean over a class's supports of exp(-beta (1 - cosine)).

    The mean stands for the authors' sum, so that a class gains nothing by having more supports.
    """

    norm = "l2"
    alpha, alpha_growth = 110.0, 1.4
    beta, beta_growth = 16.0, 1.0

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        (support, query), members = unit_length(support, labels, query), ways.members(labels)
        alpha = self.alpha * self.alpha_growth ** doublings(members)
        beta = self.beta * self.beta_growth ** doublings(members)
        affinity = (beta * (support @ query.mT - 1)).exp()  # [B, S, Q]
        return text_logits(query, ways) + alpha * class_means(affinity, members).mT
