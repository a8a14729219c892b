"""The embedding that descends from the closed-form start."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ctx_logic.zeroshot.embedding import Embedding, Objective, Start
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.training_set import TrainingSet


def with_concepts(train: TrainingSet, predictor: ZeroShotPredictor) -> ZeroShotPredictor:
    """Adds a row for each hypernym and attribute, if missing: from the other classes' mean to its own classes' mean."""
    if len(predictor.prototypes) == len(train.vectors):
        return predictor
    sets = train.knowledge.sets.to(predictor.prototypes)
    contrast = normalize(sets, p=1, dim=1) - normalize(1 - sets, p=1, dim=1)
    prototypes = torch.cat([predictor.prototypes, normalize(contrast @ predictor.prototypes, dim=1)])
    return replace(predictor, prototypes=prototypes)


class Refinement(Embedding):
    """s(x, y) = cos(z + z Wx, c_y + e_y Wy), where z and c_y are the start's embeddings and e_y is y's word vector.

    Both projections start at zero, so weight decay pulls towards the start. A concept with no word vector learns one.
    They act only within the span of the start's classes, which is much cheaper when those are few.
    """

    def __init__(self, train: TrainingSet, start: Start, objective: Objective) -> None:
        super().__init__(train, start, objective)
        self.start = with_concepts(train, start.predictor)
        self.axes = torch.linalg.qr(self.start.prototypes[: len(train.seen)].T).Q
        self.inputs = torch.cat([self.start.embed(part) @ self.axes for part in self.parts])
        self.residual = (1 - self.inputs.square().sum(1, keepdim=True)).clamp(min=1e-12)  # squared, off the axes
        self.anchors, self.lengths = self.start.prototypes @ self.axes, self.start.prototypes.norm(dim=1, keepdim=True)
        width = self.anchors.shape[1]
        self.image_projection = nn.Parameter(torch.zeros(width, width))
        self.word_projection = nn.Parameter(torch.zeros(self.vectors.shape[1], width))
        self.learned_vectors = nn.Parameter(torch.zeros(self.anchors.shape))

    def embed(self, rows: Tensor) -> Tensor:
        inputs = self.inputs[rows]
        moved = torch.addmm(inputs, inputs, self.image_projection)
        return moved * (moved.square().sum(1, keepdim=True) + self.residual[rows]).rsqrt()

    def prototypes(self) -> Tensor:
        moved = torch.addmm(self.anchors, self.vectors, self.word_projection)
        return self.lengths * normalize(moved.addcmul(self.learned_vectors, self.nameless.to(moved.dtype)), dim=1)

    @torch.no_grad()
    def predictor(self) -> ZeroShotPredictor:
        start, change = self.start, self.axes @ self.image_projection @ self.axes.T
        projection, offset = start.projection + start.projection @ change, start.offset + start.offset @ change
        return replace(start, projection=projection, offset=offset, prototypes=self.prototypes() @ self.axes.T)
