"""The `pmf` trainer (Hu et al., 2022): fine-tunes a pretrained encoder so that prototypes classify its features."""

from collections.abc import Mapping
from typing import Any

from ctx_core.backbones import DEFAULT_BACKBONE, load_backbone
from ctx_core.encoders.objectives import Prototypes
from ctx_core.encoders.settings import EncoderSettings
from ctx_core.encoders.trainer import EncoderTrainer, train_encoder
from ctx_core.errors import CtxError
from ctx_core.results import Report
from ctx_core.training import Job


class PMFTrainer(EncoderTrainer):
    presets: Mapping[str, Mapping[str, Any]] = {
        "default": {"steps": 1000, "batch_size": 2, "learning_rate": 5e-6},
        "paper": {"steps": 40_000, "batch_size": 4, "learning_rate": 5e-7},
    }

    def train(self, job: Job[EncoderSettings]) -> Report:
        if not (job.data or job.backbone):
            raise CtxError("pmf fine-tunes a pretrained encoder on your images. Give it DATA.")
        if job.settings.losses != "paper":
            raise CtxError("pmf has one loss. Leave out --losses, or use --plugin contrastive.")
        backbone = load_backbone(job.backbone or ("clip-rn50" if job.preset == "paper" else DEFAULT_BACKBONE))
        if not backbone.pretrained:
            raise CtxError(
                f"pmf fine-tunes a pretrained encoder, and {backbone.name} is not. Use --plugin contrastive."
            )
        return train_encoder(job, backbone, lambda channels, source: Prototypes())
