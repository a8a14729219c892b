"""The `contrastive` trainer: an encoder of drawings, for any classifier."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ctx_core.backbones import load_backbone
from ctx_core.encoders.settings import DRAWING_RECIPES, EncoderSettings
from ctx_core.encoders.trainer import EncoderTrainer, drawing_objective, drawing_preset, train_encoder
from ctx_core.results import Report
from ctx_core.training import Job

FINE_TUNING = {"optimizer": "adamw", "learning_rate": 1e-5}


class ContrastiveTrainer(EncoderTrainer):
    def preset(self, name: str, data: Path | None, backbone: str | None) -> Mapping[str, Any]:
        """A rate meant for random weights would wipe out trained ones."""
        trained = name != "paper" and backbone and load_backbone(backbone).pretrained
        return drawing_preset(name, data) | (FINE_TUNING if trained else {})

    def train(self, job: Job[EncoderSettings]) -> Report:
        backbone = load_backbone(job.backbone or DRAWING_RECIPES[job.preset][0])
        return train_encoder(job, backbone, drawing_objective(job.settings))
