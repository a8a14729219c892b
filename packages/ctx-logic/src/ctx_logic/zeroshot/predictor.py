"""What every zero-shot learner ends with, and a run stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_core import Predictor
from ctx_logic.zeroshot.training_set import Images


@dataclass(eq=False)
class ZeroShotPredictor(Predictor):
    """score(x, y) = cos(x projection - offset, prototype_y) + text_weight text(x, y); a dot product unless `cosine`.

    The logits are `scale * (score - shift)` for a seen class, and `scale * score` for an unseen one.
    """

    projection: Tensor  # [D, E]
    offset: Tensor  # [E]
    prototypes: Tensor  # [K, E], of at most unit length for a cosine; rows for the other concepts may follow
    unseen: Tensor  # [K] bool
    text_weight: float = 0.0
    cosine: bool = True
    shift: float = 0.0
    scale: float = 1.0
    classes: Sequence[str] = ()
    text: Tensor | None = None  # [K, D] unit vectors of the class names, in the backbone's space

    def embed(self, images: Images) -> Tensor:
        embedded = torch.addmm(-self.offset, images.features, self.projection)
        return normalize(embedded, dim=1) if self.cosine else embedded

    def scores(self, images: Images) -> Tensor:
        """[N, K], with the seen classes' shifted."""
        prototypes = self.prototypes[: len(self.unseen)]
        scores = torch.addmm(images.text, self.embed(images), prototypes.T, beta=self.text_weight)
        return scores - self.shift * ~self.unseen if self.shift else scores

    def log_probabilities(self, features: Tensor) -> Tensor:
        scores = self.scores(Images.of(features.to(self.projection), self.text))
        return (self.scale * scores).log_softmax(1).to(features.device)

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The fields that are tensors, and the others. Their names are the keys of a run's model file."""
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        return tensors, {name: value for name, value in vars(self).items() if name not in {*tensors, "text"}}

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], info: dict[str, Any], device: torch.device) -> Self:
        fields: dict[str, Any] = {name: info[name] for name in ("text_weight", "cosine", "shift", "scale")}
        fields |= {name: tensor.to(device) for name, tensor in tensors.items()}
        predictor = cls(**fields, classes=[str(name) for name in info["classes"]])
        trial = predictor(torch.ones(1, len(predictor.projection)))
        if trial.shape != (1, len(predictor.classes)) or not trial.isfinite().all():
            raise ValueError("its weights do not fit its classes")
        return predictor
