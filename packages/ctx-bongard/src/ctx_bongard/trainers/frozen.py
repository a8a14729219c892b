"""Trains a mimic on the features of a frozen encoder."""

import statistics
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from ctx_bongard.models.mimic import Kind, Mimic, MimicClassifier
from ctx_bongard.trainers.mimic_settings import MimicSettings
from ctx_bongard.trainers.teacher import mimic_loss, student_labels
from ctx_bongard.trainers.views import FreshViews, StoredViews
from ctx_core import CtxError, Embedded, Job, Protocol, Report, Runtime, Task, fit, load_backbone
from ctx_core.episodes import TrainingSet
from ctx_core.evaluation import accuracy, evaluate_trained, score_episodes
from ctx_core.features import CachedBackbone, with_features


def train_on_frozen(job: Job[Any], kind: Kind) -> Report:
    settings, runtime, listed = job.settings, job.runtime, job.dataset(with_test=True)
    if isinstance(listed, Embedded) and settings.augment != "none":
        raise CtxError(f"Augmenting needs images, and {job.data} holds only features. Add `augment='none'`.")
    protocol = Protocol(episodes=settings.episodes, hierarchy=settings.hierarchy)
    dataset = with_features(listed, job.backbone, runtime)
    training = TrainingSet.of(dataset, settings.hierarchy)
    job.run.record_used(training.used)

    mimic = Mimic(settings.architecture(kind, dataset.features.shape[1]))
    if mimic.architecture.anchored:
        mimic.whitening.fit(dataset.features, training.concepts)
    task = MimicTask(mimic, dataset, training, settings, runtime)
    if settings.augment != "none":
        encoder = CachedBackbone(load_backbone(str(dataset.backbone)), runtime)
        task.capturable = settings.augment == "stored"
        task.views = (
            StoredViews(encoder, dataset, training.rows, settings.views)
            if settings.augment == "stored"
            else FreshViews(encoder, dataset)
        )
    fit(task, settings, runtime, job.run)

    info = {"mimic": asdict(mimic.architecture), "backbone": dataset.backbone, "fingerprint": dataset.fingerprint}
    job.run.save_model(mimic.state_dict(prefix="mimic."), info)
    trained = {job.run.recipe["trainer"]: MimicClassifier(mimic, runtime)}
    return evaluate_trained(dataset, trained, training.used, protocol, runtime).report()


class MimicTask(Task):
    capturable = True
    features: Tensor  # [N, D]

    def __init__(
        self, mimic: Mimic, dataset: Embedded, training: TrainingSet, settings: MimicSettings, runtime: Runtime
    ) -> None:
        super().__init__()
        self.mimic, self.sampler, self.validation = mimic, training.sampler, training.validation
        self.settings, self.runtime = settings, runtime
        self.register_buffer("features", dataset.features, persistent=False)
        self.views: StoredViews | FreshViews | None = None

    def batch(self, step: int) -> tuple[Tensor, ...]:
        settings = self.settings
        rows = self.sampler.draw(settings.batch_size)  # [B, 2, shots + 1]
        labels = student_labels(len(rows), rows.shape[2] - 1, settings.dropout, settings.noise, rows.device)
        return rows, torch.randint_like(rows, 1 << 31), labels

    def forward(self, rows: Tensor, views: Tensor, labels: Tensor) -> Tensor:  # type: ignore[override]
        features = self.views(rows, views) if self.views else torch.embedding(self.features, rows)
        return mimic_loss(self.mimic, features, labels, self.runtime)

    def validate(self) -> dict[str, float]:
        classifier = MimicClassifier(self.mimic, self.runtime)
        each = [accuracy(score_episodes(classifier, self.features, e), e).value for e in self.validation.values()]
        return {"accuracy": statistics.fmean(each)} if each else {}
