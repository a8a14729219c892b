"""Episodes of features that a frozen encoder made before training."""

import statistics
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from ctx_bongard.models.whitening import Whitening
from ctx_bongard.trainers.settings import MimicSettings
from ctx_bongard.trainers.sources.base import Encode, Source, unreadable, without_facts
from ctx_bongard.trainers.teacher import student_labels
from ctx_core import Backbone, Classifier, Embedded, Runtime, load_backbone
from ctx_core.episodes import TrainingSet
from ctx_core.evaluation import accuracy, score_episodes
from ctx_core.features import CachedBackbone, Encoded


class StoredSource(Source):
    """An input is a row of the dataset and the number of a view, and the encoder only looks it up."""

    def __init__(self, dataset: Embedded, settings: MimicSettings, runtime: Runtime) -> None:
        self.dataset, self.settings, self.runtime = dataset, settings, runtime
        self.training = TrainingSet.of(dataset, settings.hierarchy)
        self.sampler, self.features = self.training.sampler.to(runtime.device), dataset.features.to(runtime.device)
        self.made_by, self.used, self.capturable = dataset.made_by, self.training.used, settings.augment != "fresh"

    def encoder(self) -> tuple[nn.Module, int]:
        channels = self.features.shape[1]
        if self.settings.augment == "none":
            return StoredViews(self.features, range(len(self.features)), 1), channels
        backbone = CachedBackbone(load_backbone(str(self.dataset.backbone)), self.runtime)
        if self.settings.augment == "fresh":
            return FreshViews(backbone, self.dataset), channels
        rows, count = self.training.rows, self.settings.views
        views = [self.dataset.images[row]._replace(view=view + 1) for row in rows for view in range(count)]
        with torch.random.fork_rng([]):  # The mimic starts the same, whether or not these were in the store.
            return StoredViews(_complete(backbone.encode(views)).to(self.runtime.device), rows, count), channels

    def batch(self, step: int) -> tuple[Tensor, ...]:
        rows = self.sampler.draw(self.settings.batch_size)  # [B, 2, shots + 1]
        labels = student_labels(len(rows), rows.shape[2] - 1, self.settings.dropout, self.settings.noise, rows.device)
        return *without_facts(torch.stack([rows, torch.randint_like(rows, 1 << 31)], -1)), labels

    def validate(self, encode: Encode, trained: Mapping[str, Classifier]) -> dict[str, float]:
        (mimic,), splits = trained.values(), self.training.validation.values()
        each = [accuracy(score_episodes(mimic, self.features, episodes), episodes).value for episodes in splits]
        return {"accuracy": statistics.fmean(each)} if each else {}

    def held_out(self, trained: Backbone | None) -> Embedded:
        return self.dataset

    def fit_whitening(self, whitening: Whitening) -> None:
        whitening.fit(self.dataset.features, self.training.concepts)


class StoredViews(nn.Module):
    """Looks up `features`, which hold `count` views of each of the dataset's `rows` in turn."""

    def __init__(self, features: Tensor, rows: Sequence[int], count: int) -> None:
        super().__init__()
        self.features, self.count = features, count
        self.first_view = features.new_zeros(max(rows) + 1, dtype=torch.long)
        self.first_view[list(rows)] = count * torch.arange(len(rows), device=features.device)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.embedding(self.features, self.first_view[inputs[:, 0]] + inputs[:, 1] % self.count)


class FreshViews(nn.Module):
    """Encodes a new view of every image at every step, as Raghuraman et al. do."""

    def __init__(self, backbone: CachedBackbone, dataset: Embedded) -> None:
        super().__init__()
        self.backbone, self.images = backbone, dataset.images

    def forward(self, inputs: Tensor) -> Tensor:
        views = [self.images[row]._replace(view=view + 1) for row, view in inputs.tolist()]
        return _complete(self.backbone.encode_once(views)).to(inputs.device)


def _complete(encoded: Encoded) -> Tensor:
    for path, reason in encoded.skipped:
        raise unreadable(path, reason)
    return encoded.features
