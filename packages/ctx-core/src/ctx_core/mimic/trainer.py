"""The `svm_mimic`, `prototype_mimic` and `set_to_set` trainers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from ctx_core.encoders.joint import JointSettings, is_joint, joint_preset, train_jointly
from ctx_core.encoders.trained import TrainedBackbone
from ctx_core.errors import unknown_name
from ctx_core.mimic.frozen import train_on_frozen
from ctx_core.mimic.model import Kind, MimicClassifier, restore_mimic
from ctx_core.mimic.settings import MimicSettings, paper_recipe
from ctx_core.results import Report
from ctx_core.runtime import Runtime
from ctx_core.training import Job, Model, Run, Trainer
from ctx_core.training.runs import is_run


class MimicTrainer(Trainer[JointSettings]):
    settings = JointSettings

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    def preset(self, name: str, data: Path | None, backbone: str | None) -> Mapping[str, Any]:
        if is_joint(name, data, backbone):
            return joint_preset(name, data)
        if name not in ("default", "paper"):
            raise unknown_name("--preset", name, ["default", "paper"])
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
