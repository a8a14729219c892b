"""Several prototypes a class, joined by margin disjunction: for concepts that are unions."""

import torch
from torch import Tensor
from torch.nn import functional as F

import ctx_ops
from ctx_core.classifiers.base import MulticlassClassifier
from ctx_core.classifiers.ways import Ways

TIE = 1e-4  # medoids whose gains differ by less are equally good


class Mixture(MulticlassClassifier):
    """A class's logit is margin_or(scale * the standardized cosines to its prototypes), in one `clause_scores`.

    A negative margin keeps several lukewarm prototypes from outvoting one close one.
    """

    norm = "support"
    prototypes = 4  # a class; those that get no support score a cosine of 0
    scale, margin = 8.8, -8.0

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        clauses = torch.eye(ways.size, dtype=torch.long, device=labels.device).repeat_interleave(self.prototypes, 1)
        return ctx_ops.clause_scores(
            support, self.clusters(support, labels, ways), query, clauses, self.margin, self.scale
        )

    @torch.no_grad()
    def clusters(self, support: Tensor, labels: Tensor, ways: Ways) -> Tensor:
        """[B, S] labels of prototypes, from greedy k-medoids within each class: the first phase of PAM."""
        kept, own = labels >= 0, labels.clamp_min(0)
        standardized, _ = ctx_ops.standardize(support, support[:, :1], kept)
        unit = F.normalize(standardized.float().where(kept[..., None], 0), dim=-1)
        cosines = unit @ unit.mT
        closeness = (cosines + 1) * (labels[:, :, None] == labels[:, None])  # [B, S, S]; zero between classes
        # The two of a pair gain the same. How near each is to all the supports parts them, whatever their order.
        preference = TIE * cosines.square().sum(-1)
        outside = ways.members(labels) == 0

        covered, cluster = torch.zeros_like(unit[..., 0]), torch.zeros_like(labels)
        for index in range(self.prototypes):
            gain = (closeness - covered[:, None]).clamp_min(0).sum(-1) + preference
            medoid = gain[..., None].masked_fill(outside, -1).argmax(1).gather(1, own)  # [B, S] of each one's class
            near = closeness.gather(1, medoid[:, None])[:, 0]
            cluster, covered = cluster.masked_fill(near > covered + TIE, index), covered.maximum(near)
        return (own * self.prototypes + cluster).where(kept, -1)
