"""The one task of these trainers: an encoder, a mimic on its features, or both."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ctx_bongard.models.codes import CodedEncoder, Codes
from ctx_bongard.models.mimic import Mimic, MimicClassifier
from ctx_bongard.trainers.muon import Muon
from ctx_bongard.trainers.sources.base import Source
from ctx_bongard.trainers.sources.workers import prepared
from ctx_bongard.trainers.teacher import mimic_loss, student_labels
from ctx_core import Classifier, LoopSettings, Runtime, Task

ENCODER_MATRIX_RATE, MIMIC_MATRIX_RATE = 32.0, 5.0  # Muon's rates, as multiples of `learning_rate`
REPLAYED_STEPS = 32
REPLAYS = 8  # problems that the mimic sees for each that the encoder does


class EpisodeTask(Task):
    """The encoder learns from the `objective` alone, and without one is frozen. The mimic never changes it."""

    def __init__(
        self,
        source: Source,
        encoder: nn.Module,
        objective: nn.Module | None,
        mimic: Mimic | None,
        settings: Any,  # `EncoderSettings`, or with a mimic `MimicSettings`
        runtime: Runtime,
    ) -> None:
        super().__init__()
        self.encoder, self.objective, self.mimic = encoder.requires_grad_(objective is not None), objective, mimic
        self.source, self.settings, self.runtime = source, settings, runtime
        self.capturable = source.capturable and settings.optimizer == "adamw"
        self.batches: Iterator[tuple[Tensor, ...]] | None = None
        self.recent = torch.empty(0)  # the features that are replayed

    def train(self, mode: bool = True) -> Self:
        """A pretrained encoder keeps its BatchNorm statistics, unless it is fine-tuned with `batch_norm='train'`."""
        backbone = self.source.made_by.loaded
        asked = self.objective is not None and self.settings.batch_norm == "train"
        super().train(mode).encoder.train(mode and backbone is not None and (asked or not backbone.pretrained))
        return self

    def batch(self, step: int) -> tuple[Tensor, ...]:
        if self.batches is None:
            self.batches = prepared(self.source.batch, range(step, self.settings.steps), self.source.workers)
        return tuple(next(self.batches))

    def forward(self, inputs: Tensor, exact: Tensor, facts: Tensor, labels: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """The sum of the objective and the mimic's loss.

        inputs [B, 2, K, ...]: the positives then the negatives, each side ending in its query
        exact [B, 2, K]: whether a picture shows that its concept is one exact drawing
        facts [B, 2, K, F]: the side tasks' targets, NaN where unknown
        labels [B, 2, K - 1]: the student's, if the source drew them. Otherwise its episodes are drawn here.
        """
        codes = self._codes(inputs)
        losses = [self.objective(codes, exact, facts)] if self.objective else []
        if self.mimic:
            episodes = self._episodes(codes.features.detach()) if labels is None else (codes.features, labels)
            losses.append(mimic_loss(self.mimic, *episodes, self.runtime))
        return torch.stack(losses).sum()

    def classifiers(self) -> dict[str, Classifier]:
        """The mimic, if there is one, under its trainer's name."""
        return {self.mimic.architecture.name: MimicClassifier(self.mimic, self.runtime)} if self.mimic else {}

    def validate(self) -> dict[str, float]:
        return self.source.validate(lambda inputs: self._codes(inputs).features, self.classifiers())

    def optimizer(self, settings: LoopSettings) -> Optimizer:
        if self.settings.optimizer == "adamw":
            return super().optimizer(settings)
        rate = settings.learning_rate
        parts = (
            (self.encoder, ENCODER_MATRIX_RATE * rate),
            (self.objective, None),
            (self.mimic, MIMIC_MATRIX_RATE * rate),
        )
        dtype = torch.bfloat16 if self.runtime.precision == "bf16" else torch.float32
        return Muon([(part, own) for part, own in parts if part is not None], rate, settings.weight_decay, dtype)

    def get_extra_state(self) -> Tensor:
        return self.recent

    def set_extra_state(self, state: Tensor) -> None:
        self.recent = state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Older checkpoints have the mimic and its replayed features under `head.`, or no such features."""
        state = {"_extra_state": self.recent} | {name.removeprefix("head."): t for name, t in state_dict.items()}
        return super().load_state_dict(state, strict, assign)

    def _codes(self, inputs: Tensor) -> Codes:
        encoder, images = self.encoder, inputs.flatten(0, 2)
        with self.runtime.autocast():
            codes = encoder.codes(images) if isinstance(encoder, CodedEncoder) else [encoder(images)] * 3
        return Codes(*(code.float().unflatten(0, inputs.shape[:3]) for code in codes if code is not None))

    def _episodes(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Each side in a new order, and the student's labels. Our losses replay recent features, which cost little."""
        device = features.device
        if self.settings.losses == "ours":
            self.recent = torch.cat([features, self.recent.to(device)])[: REPLAYED_STEPS * len(features)]
            features = self.recent[torch.randint(len(self.recent), (REPLAYS * len(features),), device=device)]
        count, _, side, _ = features.shape
        features = features.take_along_dim(torch.rand(count, 2, side, 1, device=device).argsort(2), 2)
        return features, student_labels(count, side - 1, self.settings.dropout, self.settings.noise, device)
