"""`auto` for queries that come together."""

from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.classifiers.auto.classifier import Auto
from ctx_core.classifiers.base import MulticlassClassifier
from ctx_core.classifiers.ways import Ways


class TransductiveAuto(MulticlassClassifier):
    """The queries join the Gaussian process with guessed labels. It does not assume that classes are equally common."""

    norm, transductive = "own", True
    constants = Auto.constants

    def __init__(self, backbone: Backbone | None = None) -> None:
        self.backbone, self._auto = backbone, Auto(backbone)
        self._auto.transductive = True

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        self._auto.backbone, self._auto.hints, self._auto.constants = self.backbone, self.hints, self.constants
        return self._auto.multiclass(support, labels, query, ways)
