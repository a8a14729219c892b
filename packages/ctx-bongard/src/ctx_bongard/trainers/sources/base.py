"""What a source of episodes gives the task, and what the sources of images share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor, nn

from ctx_bongard.models.whitening import Whitening
from ctx_bongard.trainers.settings import EncoderSettings
from ctx_bongard.trainers.sources.workers import spare_cores
from ctx_core import Backbone, Classifier, CtxError, Embedded, Runtime
from ctx_core.backbones import BackboneId
from ctx_core.classifiers import SVM, normalized
from ctx_core.episodes import side_labels

MOST_VALIDATION_PROBLEMS = 120
Encode = Callable[[Tensor], Tensor]  # from inputs [B, 2, K, ...] to features [B, 2, K, D]


class Source(ABC):
    made_by: BackboneId  # the backbone of its features, before any training
    capturable = False  # as for a `Task`
    workers = 0  # processes that call `batch`
    facts: Mapping[str, int] = {}  # the side tasks, and their widths
    used: Collection[bytes] = ()  # digests of the files that training and validation see

    @abstractmethod
    def encoder(self) -> tuple[nn.Module, int]:
        """The network from inputs to features, and its number of channels."""

    @abstractmethod
    def batch(self, step: int) -> tuple[Tensor, ...]:
        """The arguments of `EpisodeTask.forward`. They depend on the step and the seed alone."""

    @abstractmethod
    def validate(self, encode: Encode, trained: Mapping[str, Classifier]) -> dict[str, float]:
        """Accuracies to log."""

    @abstractmethod
    def held_out(self, trained: Backbone | None) -> Embedded:
        """The test data, encoded by the `trained` backbone if there is one."""

    def fit_whitening(self, whitening: Whitening) -> None:  # noqa: B027
        """Only features that are known before training can be whitened."""


def without_facts(inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A batch of pictures that the generator did not draw."""
    return inputs, inputs.new_zeros(inputs.shape[:3], dtype=torch.bool), inputs.new_empty(*inputs.shape[:3], 0)


def unreadable(path: str, reason: object) -> CtxError:
    return CtxError(f"{path} can no longer be read ({reason}). Restore it, and continue with `resume`.")


class LiveSource(Source):
    """Its inputs are preprocessed images, which pass through the encoder at every step."""

    def __init__(self, backbone: Backbone, settings: EncoderSettings, runtime: Runtime) -> None:
        self.backbone, self.settings, self.runtime, self.made_by = backbone, settings, runtime, BackboneId.of(backbone)
        self.workers = spare_cores(backbone, runtime) if settings.workers is None else settings.workers

    @abstractmethod
    def validation_inputs(self, count: int) -> Tensor | None:
        """[at most count, 2, K, ...], if there are validation problems."""

    def encoder(self) -> tuple[nn.Module, int]:
        module = self.backbone.module().eval()
        with torch.no_grad():
            return module, module(self.backbone.preprocess(Image.new("RGB", (64, 64), "white"))[None]).shape[-1]

    def validate(self, encode: Encode, trained: Mapping[str, Classifier]) -> dict[str, float]:
        if self._validation is None:
            return {}
        chunks = self._validation.split(self.settings.batch_size)
        features = torch.cat([encode(chunk.to(self.runtime.device)) for chunk in chunks])
        count = features.shape[2]
        turns = torch.cat([features.roll(turn, 2) for turn in range(count)])  # Each pair is the queries in turn.
        support, query = turns[:, :, 1:].flatten(1, 2), turns[:, :, 0]
        labels = side_labels(len(turns), count - 1, count - 1, turns.device)
        right = side_labels(len(turns), 1, 1, turns.device).bool()
        classifiers = {"svm": normalized(SVM(None), "support", None), **trained}
        scores = {name: classifier(support, labels, query) for name, classifier in classifiers.items()}
        return {name: 100 * ((score > 0) == right).float().mean().item() for name, score in scores.items()}

    @cached_property
    def _validation(self) -> Tensor | None:
        """Few enough problems that validating is a small part of the run."""
        affordable = self.settings.steps * self.settings.batch_size // (10 * self.settings.validations)
        return self.validation_inputs(max(1, min(MOST_VALIDATION_PROBLEMS, affordable)))
