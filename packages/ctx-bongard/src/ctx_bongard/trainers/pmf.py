"""The `pmf` trainer (Hu et al., 2022): fine-tunes a pretrained encoder so that prototypes classify its features."""

from collections.abc import Mapping
from typing import Any

from ctx_bongard.trainers.objectives import Prototypes
from ctx_bongard.trainers.settings import EncoderSettings
from ctx_bongard.trainers.trainer import EncoderTrainer, train_encoder
from ctx_core import CtxError, Job, Report, load_backbone
from ctx_core.backbones import DEFAULT_BACKBONE


class PMFTrainer(EncoderTrainer):
    presets: Mapping[str, Mapping[str, Any]] = {
        "default": {"steps": 1000, "batch_size": 2, "learning_rate": 5e-6},
        "paper": {"steps": 40_000, "batch_size": 4, "learning_rate": 5e-7},
    }

    def train(self, job: Job[EncoderSettings]) -> Report:
        if not (job.data or job.backbone):
            raise CtxError("pmf fine-tunes a pretrained encoder on your images. Give it `data`.")
        if job.settings.losses != "paper":
            raise CtxError("pmf has one loss. Leave out `losses`, or use `plugin='contrastive'`.")
        backbone = load_backbone(job.backbone or ("clip-rn50" if job.preset == "paper" else DEFAULT_BACKBONE))
        if not backbone.pretrained:
            raise CtxError(
                f"pmf fine-tunes a pretrained encoder, and {backbone.name} is not. Use `plugin='contrastive'`."
            )
        return train_encoder(job, backbone, lambda channels, source: Prototypes())
