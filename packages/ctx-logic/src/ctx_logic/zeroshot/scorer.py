"""What every zero-shot learner ends with, and the labeller that a run stores."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.zeroshot.problem import Images


@dataclass(frozen=True)
class Scorer:
    """score(x, y) = cos(x projection - offset, prototype_y) + text_weight text(x, y); a dot product unless `cosine`."""

    projection: Tensor  # [D, E]
    offset: Tensor  # [E]
    prototypes: Tensor  # [K, E], of at most unit length for a cosine; rows for the other concepts may follow
    text_weight: float = 0.0
    cosine: bool = True

    def embed(self, images: Images) -> Tensor:
        embedded = torch.addmm(-self.offset, images.features, self.projection)
        return normalize(embedded, dim=1) if self.cosine else embedded

    def scores(self, images: Images, n_classes: int) -> Tensor:
        return torch.addmm(images.text, self.embed(images), self.prototypes[:n_classes].T, beta=self.text_weight)


def prepare(features: Tensor, text: Tensor | None, basis: Tensor | None = None) -> Images:
    """A backbone's features [N, D] at unit length, on `basis` [D, R], beside their cosines to `text` [K, D]."""
    unit = normalize(features, dim=1)
    return Images(
        unit if basis is None else unit @ basis, unit.new_zeros(len(unit), 1) if text is None else unit @ text.T
    )


@dataclass(frozen=True)
class ZeroShotLabeller:
    """Probabilities [N, K] of the seen and the unseen classes, from a backbone's features [N, D]."""

    classes: list[str]
    unseen: Tensor  # [K] bool
    scorer: Scorer
    text: Tensor | None  # [K, D] unit vectors of the class names, in the backbone's space
    shift: float  # taken from the seen classes' scores
    scale: float  # from scores to logits

    def logits(self, features: Tensor) -> Tensor:
        images = prepare(features.to(self.scorer.projection), self.text)
        logits = self.scale * (self.scorer.scores(images, len(self.classes)) - self.shift * ~self.unseen)
        return logits.to(features.device)

    def __call__(self, features: Tensor, /) -> Tensor:
        return self.logits(features).softmax(1)

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        scorer = self.scorer
        tensors = {"projection": scorer.projection, "offset": scorer.offset, "prototypes": scorer.prototypes}
        tensors |= {"unseen": self.unseen} | ({} if self.text is None else {"text": self.text})
        info = {"classes": self.classes, "shift": self.shift, "scale": self.scale}
        return tensors, info | {"text_weight": scorer.text_weight, "cosine": scorer.cosine}

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], info: dict[str, Any], device: torch.device) -> Self:
        on_device = {name: tensor.to(device) for name, tensor in tensors.items()}
        matrices = on_device["projection"], on_device["offset"], on_device["prototypes"]
        scorer = Scorer(*matrices, float(info["text_weight"]), bool(info["cosine"]))
        classes = [str(name) for name in info["classes"]]
        labeller = cls(classes, on_device["unseen"], scorer, on_device.get("text"), info["shift"], info["scale"])
        trial = labeller(torch.ones(1, len(scorer.projection)))
        if trial.shape != (1, len(classes)) or not trial.isfinite().all():
            raise ValueError("its weights do not fit its classes")
        return labeller
