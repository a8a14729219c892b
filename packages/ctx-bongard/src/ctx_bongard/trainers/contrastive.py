"""The `contrastive` trainer: an encoder of drawings, for any classifier."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ctx_bongard.trainers.settings import DRAWING_RECIPES, EncoderSettings
from ctx_bongard.trainers.trainer import EncoderTrainer, drawing_objective, drawing_preset, train_encoder
from ctx_core import Job, Report, load_backbone

FINE_TUNING = {"optimizer": "adamw", "learning_rate": 1e-5}


class ContrastiveTrainer(EncoderTrainer):
    def preset(self, name: str, data: Path | None, backbone: str | None) -> Mapping[str, Any]:
        """A rate meant for random weights would wipe out trained ones."""
        trained = name != "paper" and backbone and load_backbone(backbone).pretrained
        return drawing_preset(name, data) | (FINE_TUNING if trained else {})

    def train(self, job: Job[EncoderSettings]) -> Report:
        backbone = load_backbone(job.backbone or DRAWING_RECIPES[job.preset][0])
        return train_encoder(job, backbone, drawing_objective(job.settings))
