"""The embedding of CSNL's paper, after DeViSE: two linear projections, learned from random weights."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.optim import Adam, Optimizer

from ctx_core import LoopSettings
from ctx_logic.zeroshot.embedding import Embedding, Objective, Start
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.training_set import TrainingSet

WIDTH = 256


def random_start(train: TrainingSet, text_weight: float, seed: int) -> ZeroShotPredictor:
    """The model before its first step."""
    images, words, nameless = _random_weights(train, seed)
    prototypes = (train.vectors @ words).index_put((~train.vectors.any(1),), nameless)
    return ZeroShotPredictor(images, images.new_zeros(WIDTH), normalize(prototypes, dim=1), train.unseen, text_weight)


def _random_weights(train: TrainingSet, seed: int) -> list[Tensor]:
    """Wx [D, E], Wy [W, E] and a row for each concept with no word vector. Each keeps a unit vector's length."""
    generator = torch.Generator().manual_seed(seed)
    heights = train.images.features.shape[1], train.vectors.shape[1], int((~train.vectors.any(1)).sum())
    return [torch.randn(height, WIDTH, generator=generator).to(train.vectors) / WIDTH**0.5 for height in heights]


class Devise(Embedding):
    """s(x, y) = cos(x Wx, e_y Wy), with an L2 penalty on both. A concept with no word vector learns its own."""

    def __init__(self, train: TrainingSet, start: Start, objective: Objective, seed: int) -> None:
        super().__init__(train, start, objective)
        self.start, self.inputs = start.predictor, torch.cat([part.features for part in self.parts])
        self.learned_rows = self.nameless.nonzero()[:, 0]
        weights = map(nn.Parameter, _random_weights(train, seed))
        self.image_projection, self.word_projection, self.learned_vectors = weights

    def embed(self, rows: Tensor) -> Tensor:
        return normalize(self.inputs[rows] @ self.image_projection, dim=1)

    def prototypes(self) -> Tensor:
        projected = self.vectors @ self.word_projection
        return normalize(projected.index_copy(0, self.learned_rows, self.learned_vectors), dim=1)

    def optimizer(self, settings: LoopSettings) -> Optimizer:
        """Adam's decay, unlike AdamW's, is the gradient of `weight_decay * |W|^2 / 2` in the loss."""
        fused = self.inputs.device.type in ("cpu", "cuda")
        return Adam(self.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=fused)

    @torch.no_grad()
    def predictor(self) -> ZeroShotPredictor:
        return replace(self.start, projection=self.image_projection.detach(), prototypes=self.prototypes())
