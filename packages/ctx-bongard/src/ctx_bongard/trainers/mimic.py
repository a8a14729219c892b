"""The `svm_mimic`, `prototype_mimic` and `set_to_set` trainers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from ctx_bongard.models.mimic import Kind, MimicClassifier, restore_mimic
from ctx_bongard.trainers.frozen import train_on_frozen
from ctx_bongard.trainers.joint import JointSettings, is_joint, joint_preset, train_jointly
from ctx_bongard.trainers.mimic_settings import MimicSettings, paper_recipe
from ctx_core import Job, Model, Report, Run, Runtime, Trainer
from ctx_core.errors import unknown_name
from ctx_core.storage.runs import is_run
from ctx_core.training import TrainedBackbone


class MimicTrainer(Trainer[JointSettings]):
    settings = JointSettings

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    def preset(self, name: str, data: Path | None, backbone: str | None) -> Mapping[str, Any]:
        if is_joint(name, data, backbone):
            return joint_preset(name, data)
        if name not in ("default", "paper"):
            raise unknown_name("`preset`", name, ["default", "paper"])
        encoder = Run.open(backbone).recipe["trainer"] if backbone and is_run(backbone) else str(backbone)
        return paper_recipe(self.kind, encoder.partition("-")[0]) if name == "paper" else {}

    def train(self, job: Job[JointSettings]) -> Report:
        if is_joint(job.preset, job.data, job.backbone):
            return train_jointly(self.kind, job)
        job.settings.check_frozen()
        return train_on_frozen(cast(Job[MimicSettings], job), self.kind)

    def load(self, run: Run, runtime: Runtime) -> Model:
        tensors, info = run.read_model()
        classifier = MimicClassifier(restore_mimic(tensors, info["mimic"]).to(runtime.device), runtime)
        if "encoder" in info:
            return Model(TrainedBackbone.stored_in(run, tensors, info["encoder"]), classifier)
        return Model(run.frozen_backbone(info["backbone"], info["fingerprint"]), classifier)
