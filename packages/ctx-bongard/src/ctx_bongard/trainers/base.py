"""The one path from a job to a saved run and its table."""

from dataclasses import asdict
from typing import Any

from torch import nn

from ctx_bongard.datasets.truncated import with_truncated
from ctx_bongard.models.mimic import Mimic, MimicClassifier, restore_mimic
from ctx_bongard.trainers.losses import Contrastive, Supervised
from ctx_bongard.trainers.settings import DRAWING_RECIPES
from ctx_bongard.trainers.sources.base import Source
from ctx_bongard.trainers.sources.files import FileSource
from ctx_bongard.trainers.sources.generated import GeneratedSource
from ctx_bongard.trainers.sources.stored import StoredSource
from ctx_bongard.trainers.sources.workers import sharing_cores
from ctx_bongard.trainers.task import EpisodeTask
from ctx_core import (
    Backbone,
    CtxError,
    Embedded,
    Job,
    Model,
    Protocol,
    Report,
    Run,
    Runtime,
    Trainer,
    distributed,
    fit,
    load_backbone,
)
from ctx_core.evaluation import evaluate_trained
from ctx_core.features import with_features
from ctx_core.training import TrainedBackbone


class EpisodeTrainer(Trainer[Any]):
    """Features are stored if there is data and the encoder is frozen. Otherwise they are computed at every step."""

    tunes_pretrained = True  # An untrained encoder is always trained.

    def backbone(self, job: Job[Any]) -> Backbone | None:
        """None stands for the backbone that made the data's features, or else the default one."""
        return load_backbone(
            job.backbone or ("figures-light" if job.settings.light else DRAWING_RECIPES[job.preset][0])
        )

    def objective(self, job: Job[Any], channels: int, source: Source) -> nn.Module:
        """The encoder's loss."""
        return Supervised(channels, source.facts) if job.settings.losses == "ours" else Contrastive()

    def mimic(self, job: Job[Any], channels: int, source: Source) -> Mimic | None:
        return None

    def train(self, job: Job[Any]) -> Report:
        settings, runtime, backbone = job.settings, job.runtime, self.backbone(job)
        tuned = backbone if backbone and (self.tunes_pretrained or not backbone.pretrained) else None
        protocol = Protocol(episodes=settings.episodes, hierarchy=settings.hierarchy)
        source = _source(job, backbone, frozen=tuned is None)
        job.run.record_used(source.used)

        encoder, channels = source.encoder()
        if tuned and next(encoder.parameters(), None) is None:
            raise CtxError(f"The backbone {tuned.name} has no weights to train. Choose another `backbone`.")
        mimic = self.mimic(job, channels, source)
        objective = self.objective(job, channels, source) if tuned else None
        task = EpisodeTask(source, encoder, objective, mimic, settings, runtime)
        with sharing_cores(source.workers):
            fit(task, settings, runtime, job.run)
            task.batches = None  # ends the workers
            tests = source.held_out(_save(job.run, task, tuned))
        evaluation = evaluate_trained(tests, task.classifiers(), source.used, protocol, runtime)
        if job.data is None:  # Generated pictures are in no file that a gallery could show.
            evaluation.galleries = []
        return evaluation.report()

    def load(self, run: Run, runtime: Runtime) -> Model:
        tensors, info = run.read_model()
        mimic = restore_mimic(tensors, info["mimic"]) if "mimic" in info else None
        classifier = MimicClassifier(mimic.to(runtime.device), runtime) if mimic else None
        if "encoder" in info:
            return Model(TrainedBackbone.stored_in(run, tensors, info["encoder"]), classifier)
        return Model(run.frozen_backbone(info["backbone"], info["fingerprint"]), classifier)


def _source(job: Job[Any], backbone: Backbone | None, frozen: bool) -> Source:
    """Also refuses the settings that contradict the data."""
    settings, runtime = job.settings, job.runtime
    if job.data is None:
        if settings.hierarchy:
            raise CtxError("`hierarchy` applies to labelled images. Give `data`, or leave it out.")
        assert backbone, "every recipe for generated problems names one"
        return GeneratedSource(backbone, settings, runtime)
    if settings.shapes:
        raise CtxError("`shapes` applies to generated problems. Leave it out, or give no `data`.")
    dataset = job.dataset(with_test=True)
    if isinstance(dataset, Embedded) and not frozen:
        raise CtxError("Training an encoder needs images, and `data` holds only features. Give the images instead.")
    if isinstance(dataset, Embedded) and settings.augment != "none":
        raise CtxError("Augmenting needs images, and `data` holds only features. Add `augment='none'`.")
    if settings.inputs == "paper" and not isinstance(dataset, Embedded):
        dataset = with_truncated(dataset)
    if frozen or backbone is None:
        return StoredSource(with_features(dataset, backbone, runtime), settings, runtime)
    return FileSource(dataset, backbone, settings, runtime)


def _save(run: Run, task: EpisodeTask, tuned: Backbone | None) -> Backbone | None:
    """Writes the model, and returns the `tuned` backbone with its new weights."""
    tensors = task.mimic.state_dict(prefix="mimic.") if task.mimic else {}
    info = {"mimic": asdict(task.mimic.architecture)} if task.mimic else {}
    if tuned is None:
        frozen = task.source.made_by
        run.save_model(tensors, {**info, "backbone": frozen.name, "fingerprint": frozen.fingerprint})
        return None
    weights = {name: tensor.cpu() for name, tensor in task.encoder.state_dict().items()}
    trained = TrainedBackbone(tuned, distributed.from_first_rank(weights), run)  # BatchNorm differs among ranks.
    run.save_model({**tensors, **trained.tensors()}, {**info, "encoder": trained.base.name})
    return trained
