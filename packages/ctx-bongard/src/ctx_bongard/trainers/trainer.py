"""What the trainers of encoders share: from a job to a saved run and its table."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn

from ctx_bongard.trainers.files import FileSource
from ctx_bongard.trainers.generated import GeneratedSource
from ctx_bongard.trainers.objectives import Contrastive, Supervised
from ctx_bongard.trainers.settings import DRAWING_RECIPES, EncoderSettings
from ctx_bongard.trainers.source import Source, sharing_cores, spare_cores
from ctx_bongard.trainers.task import EncoderTask, Head
from ctx_core import Backbone, CtxError, Job, Model, Protocol, Report, Run, Runtime, Trainer, distributed, fit
from ctx_core.errors import unknown_name
from ctx_core.evaluation import evaluate_trained
from ctx_core.training import TrainedBackbone

Objective = Callable[[int, Source], nn.Module]  # from the number of channels and the source


class EncoderTrainer(Trainer[EncoderSettings]):
    """A trainer whose run is an encoder alone."""

    settings = EncoderSettings

    def load(self, run: Run, runtime: Runtime) -> Model:
        tensors, info = run.read_model()
        return Model(TrainedBackbone.stored_in(run, tensors, info["encoder"]))


def drawing_preset(name: str, data: Path | None) -> dict[str, Any]:
    """Generated problems are never the same twice, so only the paper's recipe augments them."""
    if name not in DRAWING_RECIPES:
        raise unknown_name("`preset`", name, DRAWING_RECIPES)
    return {"augment": "fresh" if data or name == "paper" else "none", **DRAWING_RECIPES[name][1]}


def drawing_objective(settings: EncoderSettings) -> Objective:
    return lambda channels, source: Supervised(channels, source.facts) if settings.losses == "ours" else Contrastive()


def train_encoder(
    job: Job[Any], backbone: Backbone, objective: Objective | None, head: Callable[[int], Head] | None = None
) -> Report:
    """Trains `backbone` by `objective`, and beside it the `head` made for its channels. Saves and tests both."""
    settings, runtime = job.settings, job.runtime
    if settings.augment == "stored":
        raise CtxError("`augment='stored'` needs `data` and a frozen encoder. Use `augment='fresh'` or none.")
    protocol = Protocol(episodes=settings.episodes, hierarchy=settings.hierarchy)
    workers = spare_cores(backbone, runtime) if settings.workers is None else settings.workers
    source: Source = (
        GeneratedSource(backbone, settings, workers)
        if job.data is None
        else FileSource(job.dataset(with_test=True), backbone, settings, workers)
    )
    used = set(source.used)
    if isinstance(backbone, TrainedBackbone):
        used |= Run.open(backbone.path).used()
    job.run.record_used(used)

    task = _task(job, backbone, source, objective, head)
    with sharing_cores(workers):
        fit(task, settings, runtime, job.run)
        task.batches = None  # ends the workers
        tests = source.held_out(_save(job.run, task, backbone), runtime)
    trained = {task.head.name: task.head.classifier()} if task.head else {}
    evaluation = evaluate_trained(tests, trained, used, protocol, runtime)
    if job.data is None:  # Generated pictures are in no file that a gallery could show.
        evaluation.galleries = []
    return evaluation.report()


def _task(
    job: Job[Any], backbone: Backbone, source: Source, objective: Objective | None, head: Callable[[int], Head] | None
) -> EncoderTask:
    encoder = backbone.module().eval()
    if objective and next(encoder.parameters(), None) is None:
        raise CtxError(f"The backbone {backbone.name} has no weights to train. Choose another `backbone`.")
    with torch.no_grad():
        channels = encoder(backbone.preprocess(Image.new("RGB", (64, 64), "white"))[None]).shape[-1]
    classifier = head(channels) if head else None
    loss = objective(channels, source) if objective else None
    return EncoderTask(encoder, loss, classifier, source, job.settings, job.runtime, backbone.pretrained)


def _save(run: Run, task: EncoderTask, backbone: Backbone) -> Backbone:
    """Writes the model, and returns the backbone as training left it."""
    tensors, info = task.head.stored() if task.head else ({}, {})
    if task.objective is None:
        run.save_model(tensors, {**info, "backbone": backbone.name, "fingerprint": backbone.fingerprint()})
        return backbone
    weights = {name: tensor.cpu() for name, tensor in task.encoder.state_dict().items()}
    trained = TrainedBackbone(backbone, distributed.from_first_rank(weights), run)  # BatchNorm differs among ranks.
    run.save_model({**tensors, **trained.tensors()}, {**info, "encoder": trained.base.name})
    return trained
