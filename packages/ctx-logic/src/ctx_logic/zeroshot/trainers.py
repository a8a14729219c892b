"""What the zero-shot trainers share, and then `eszsl`, `vse`, `qfsl` and `csnl`."""

import tempfile
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ctx_core import Backbone, Job, Model, ReadOptions, Report, Run, Runtime, Trainer
from ctx_core.datasets import Data, as_dataset
from ctx_logic.rules.knowledge import Knowledge
from ctx_logic.zeroshot.csnl import CsnlLearner, load_rules
from ctx_logic.zeroshot.data import ZeroShotData, load_data
from ctx_logic.zeroshot.eszsl import learn_eszsl
from ctx_logic.zeroshot.example import write_example
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.report import zero_shot_report
from ctx_logic.zeroshot.search import Learned
from ctx_logic.zeroshot.settings import CsnlSettings, QfslSettings, VseSettings, ZeroShotSettings
from ctx_logic.zeroshot.vse import VseLearner

Settings = TypeVar("Settings", bound=ZeroShotSettings)
PAPER = {"start": "random", "softmax": "all", "steps": 300, "scale": 10.0}
PAPER |= {"weight_decay": 1e-4, "text_weight": 0.0, "calibrate": False}


class ZeroShotTrainer(Trainer[Settings]):
    """Reads the data, stores the predictor and reports on it. A subclass learns that predictor."""

    name: str

    @abstractmethod
    def learn(self, data: ZeroShotData, job: Job[Settings]) -> Learned: ...

    def check(self, settings: Settings, knowledge: Knowledge) -> None:
        """Refuses what does not fit these classes, before any image is encoded."""

    def read(
        self,
        data: Data | None,
        options: ReadOptions | None,
        backbone: str | Backbone | None,
        settings: Settings,
        runtime: Runtime,
    ) -> ZeroShotData:
        """`data`, or the built-in example."""
        if data is not None:
            return load_data(as_dataset(data, options), backbone, settings, runtime, partial(self.check, settings))
        with tempfile.TemporaryDirectory() as folder:
            images, files = write_example(Path(folder))
            if settings.text_encoder or settings.attribute_vectors:
                del files["vectors"]
            missing: dict[str, Any] = {name: file for name, file in files.items() if getattr(settings, name) is None}
            return self.read(images, None, backbone or "pixels", replace(settings, **missing), runtime)

    def train(self, job: Job[Settings]) -> Report:
        data = self.read(job.data, job.options, job.backbone, job.settings, job.runtime)
        job.run.record_used(data.used)
        learned = self.learn(data, job)
        classes, predictor = data.train.knowledge.classes, learned.predictor
        projection = predictor.projection if data.basis is None else data.basis @ predictor.projection
        predictor = replace(predictor, projection=projection, prototypes=predictor.prototypes[: len(classes)])
        tensors, info = replace(predictor, classes=classes, text=data.text).stored()
        job.run.save_model(tensors, info | {"backbone": data.backbone})
        return zero_shot_report(self.name, data, learned)

    def load(self, run: Run, runtime: Runtime) -> Model:
        tensors, info = run.read_model()
        backbone = run.frozen_backbone(info["backbone"]["name"], info["backbone"]["fingerprint"])
        return Model(backbone, labeller=ZeroShotPredictor.restore(tensors, info, runtime.device))


class EszslTrainer(ZeroShotTrainer[ZeroShotSettings]):
    name, settings = "eszsl", ZeroShotSettings

    def learn(self, data: ZeroShotData, job: Job[ZeroShotSettings]) -> Learned:
        return learn_eszsl(data.train, job.settings)


class VseTrainer(ZeroShotTrainer[Any]):
    name, settings = "vse", VseSettings
    presets: Mapping[str, Mapping[str, Any]] = {"paper": PAPER}

    def learn(self, data: ZeroShotData, job: Job[Any]) -> Learned:
        return VseLearner(data.train, job.settings, job.runtime).learn(job.run)


class QfslTrainer(VseTrainer):
    name, settings = "qfsl", QfslSettings


class CsnlTrainer(VseTrainer):
    name, settings = "csnl", CsnlSettings

    def check(self, settings: CsnlSettings, knowledge: Knowledge) -> None:
        load_rules(knowledge, settings)

    def learn(self, data: ZeroShotData, job: Job[CsnlSettings]) -> Learned:
        learner = CsnlLearner(data.train, job.settings, job.runtime, load_rules(data.train.knowledge, job.settings))
        learned = learner.learn(job.run)
        return replace(learned, satisfaction=learner.satisfaction(learned.predictor, data.test))
