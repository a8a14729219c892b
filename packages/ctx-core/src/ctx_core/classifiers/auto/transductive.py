"""`auto` for queries that come together."""

from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.classifiers.auto.classifier import Auto
from ctx_core.classifiers.transclip import TransCLIP
from ctx_core.classifiers.ways import Ways


class TransductiveAuto(TransCLIP):
    """TransCLIP, with `auto`'s logits as its prior in place of the names'."""

    likelihood_weight = 0.015
    prior_weight, prior_growth = 0.5, 1.3
    laplacian_weight = 0.43
    support_weight, support_growth = 0.0073, 2.2

    def __init__(self, backbone: Backbone | None = None) -> None:
        self.backbone, self.auto = backbone, Auto(backbone)

    def prior(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        return self.auto.multiclass(support, labels, query, ways)
