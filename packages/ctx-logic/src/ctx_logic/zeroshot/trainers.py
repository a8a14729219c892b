"""The trainers `eszsl`, `vse`, `qfsl` and `csnl`."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from ctx_core import CtxError, Job, Model, ReadOptions, Report, Run, Runtime, Trainer, read_dataset
from ctx_logic.zeroshot.data import ZeroShotData, load_data
from ctx_logic.zeroshot.example import write_example
from ctx_logic.zeroshot.learners import EmbeddingLearner, Learned, learn_eszsl
from ctx_logic.zeroshot.problem import validation_folds
from ctx_logic.zeroshot.report import zero_shot_report
from ctx_logic.zeroshot.scorer import ZeroShotLabeller
from ctx_logic.zeroshot.settings import CsnlSettings, QfslSettings, VseSettings, ZeroShotSettings

NO_RULES = {"hypernym_weight": 0.0, "attribute_weight": 0.0, "rule": (), "rules": None}
PAPER = {"start": "random", "softmax": "all", "steps": 300, "scale": 10.0}


def read_data(
    path: Path | None, options: ReadOptions, backbone: str | None, settings: CsnlSettings, runtime: Runtime
) -> ZeroShotData:
    """`data`, or the built-in example."""
    if settings.pool != "unseen" and not settings.transductive:
        raise CtxError("`pool` chooses the images that `transductive` learns from. Add `transductive`.")
    if path is not None:
        return load_data(read_dataset(path, options), backbone, settings, runtime)
    with tempfile.TemporaryDirectory() as folder:
        images, files = write_example(Path(folder))
        if settings.text_encoder or settings.attribute_vectors:
            del files["vectors"]
        missing: dict[str, Any] = {name: file for name, file in files.items() if getattr(settings, name) is None}
        return load_data(read_dataset(images), backbone or "pixels", replace(settings, **missing), runtime)


class CsnlTrainer(Trainer[Any]):
    """The other trainers are this one with parts switched off."""

    name = "csnl"
    settings: type[ZeroShotSettings] = CsnlSettings
    presets: Mapping[str, Mapping[str, Any]] = {"paper": PAPER}
    fixed: ClassVar[Mapping[str, Any]] = {}

    def complete(self, settings: ZeroShotSettings) -> CsnlSettings:
        full = CsnlSettings(**vars(settings) | dict(self.fixed))
        return replace(full, transductive=full.transductive or full.unlabelled is not None)

    def learn(self, data: ZeroShotData, settings: CsnlSettings, runtime: Runtime, run: Run | None = None) -> Learned:
        problem = data.posed(settings)
        return EmbeddingLearner(problem, validation_folds(problem, settings.seed), settings, runtime).learn(run)

    def train(self, job: Job[Any]) -> Report:
        settings = self.complete(job.settings)
        data = read_data(job.data, job.options, job.backbone, settings, job.runtime)
        job.run.record_used(data.used)
        learned = self.learn(data, settings, job.runtime, job.run)
        classes, scorer = data.problem.knowledge.classes, learned.scorer
        projection = scorer.projection if data.basis is None else data.basis @ scorer.projection
        scorer = replace(scorer, projection=projection, prototypes=scorer.prototypes[: len(classes)])
        tensors, info = ZeroShotLabeller(
            classes, data.problem.unseen, scorer, data.text, learned.shift, learned.scale
        ).stored()
        job.run.save_model(tensors, info | {"backbone": data.backbone})
        return zero_shot_report(self.name, data, learned, settings)

    def load(self, run: Run, runtime: Runtime) -> Model:
        tensors, info = run.read_model()
        backbone = run.frozen_backbone(info["backbone"]["name"], info["backbone"]["fingerprint"])
        return Model(backbone, labeller=ZeroShotLabeller.restore(tensors, info, runtime.device))


class QfslTrainer(CsnlTrainer):
    name, settings = "qfsl", QfslSettings
    fixed: ClassVar[Mapping[str, Any]] = NO_RULES | {"transductive": True, "cluster": False}


class VseTrainer(CsnlTrainer):
    name, settings = "vse", VseSettings
    fixed: ClassVar[Mapping[str, Any]] = NO_RULES


class EszslTrainer(CsnlTrainer):
    name, settings = "eszsl", ZeroShotSettings
    presets: Mapping[str, Mapping[str, Any]] = {}

    def learn(self, data: ZeroShotData, settings: CsnlSettings, runtime: Runtime, run: Run | None = None) -> Learned:
        return learn_eszsl(data.problem, validation_folds(data.problem, settings.seed), settings)
