"""An encoder in the shared training loop, alone or with a classifier that learns from its features."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ctx_bongard.trainers.muon import Muon
from ctx_bongard.trainers.objectives import Codes
from ctx_bongard.trainers.settings import EncoderSettings
from ctx_bongard.trainers.source import Batch, Source, prepared
from ctx_core import Classifier, LoopSettings, Runtime, Task
from ctx_core.classifiers import SVM, normalized
from ctx_core.episodes import side_labels

MATRIX_RATE, HEAD_MATRIX_RATE = 32.0, 5.0  # Muon's rates, as multiples of `learning_rate`
MOST_VALIDATION_PROBLEMS = 120


class Head(nn.Module):
    """A classifier trained beside the encoder. Calling it gives its loss on features [B, 2, K, D]."""

    name: str

    def classifier(self) -> Classifier:
        raise NotImplementedError

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Its part of the run's tensors and info."""
        raise NotImplementedError


class EncoderTask(Task):
    """Without an `objective` the encoder is frozen. A pretrained one keeps its BatchNorm statistics."""

    def __init__(
        self,
        encoder: nn.Module,
        objective: nn.Module | None,
        head: Head | None,
        source: Source,
        settings: EncoderSettings,
        runtime: Runtime,
        pretrained: bool,
    ) -> None:
        super().__init__()
        self.encoder, self.objective, self.head = encoder.requires_grad_(objective is not None), objective, head
        self.source, self.settings, self.runtime, self.pretrained = source, settings, runtime, pretrained
        self.batches: Iterator[Batch] | None = None

    def train(self, mode: bool = True) -> "EncoderTask":
        super().train(mode)
        self.encoder.train(mode and not self.pretrained)
        return self

    def batch(self, step: int) -> tuple[Tensor, ...]:
        if self.batches is None:
            self.batches = prepared(self.source.batch, range(step, self.settings.steps), self.source.workers)
        return tuple(next(self.batches))

    def forward(self, inputs: Tensor, exact: Tensor, facts: Tensor) -> Tensor:  # type: ignore[override]
        codes = self._codes(inputs)
        losses = [self.objective(codes, exact, facts)] if self.objective else []
        return torch.stack(losses + ([self.head(codes.features.detach())] if self.head else [])).sum()

    def validate(self) -> dict[str, float]:
        if self._validation is None:
            return {}
        chunks = self._validation.split(self.settings.batch_size)
        features = torch.cat([self._codes(chunk.to(self.runtime.device)).features for chunk in chunks])
        count = features.shape[2]
        turns = torch.cat([features.roll(turn, 2) for turn in range(count)])  # Each pair is the queries in turn.
        support, query = turns[:, :, 1:].flatten(1, 2), turns[:, :, 0]
        labels = side_labels(len(turns), count - 1, count - 1, turns.device)
        classifiers = {"svm": normalized(SVM(None), "support", None)}
        classifiers |= {self.head.name: self.head.classifier()} if self.head else {}
        right = side_labels(len(turns), 1, 1, turns.device).bool()
        scores = {name: classifier(support, labels, query) for name, classifier in classifiers.items()}
        return {name: 100 * ((score > 0) == right).float().mean().item() for name, score in scores.items()}

    def optimizer(self, settings: LoopSettings) -> Optimizer:
        if self.settings.optimizer == "adamw":
            return super().optimizer(settings)
        rate = settings.learning_rate
        parts = ((self.encoder, MATRIX_RATE * rate), (self.objective, None), (self.head, HEAD_MATRIX_RATE * rate))
        dtype = torch.bfloat16 if self.runtime.precision == "bf16" else torch.float32
        return Muon([(part, own) for part, own in parts if part is not None], rate, settings.weight_decay, dtype)

    @cached_property
    def _validation(self) -> Tensor | None:
        """Few enough problems that validating is a small part of the run."""
        affordable = self.settings.steps * self.settings.batch_size // (10 * self.settings.validations)
        return self.source.validation(max(1, min(MOST_VALIDATION_PROBLEMS, affordable)))

    def _codes(self, inputs: Tensor) -> Codes:
        images, split = inputs.flatten(0, 2), getattr(self.encoder, "codes", None)
        with self.runtime.autocast():
            outputs = split(images) if split else [self.encoder(images)] * 3
        return Codes(*(output.float().unflatten(0, inputs.shape[:3]) for output in outputs))
