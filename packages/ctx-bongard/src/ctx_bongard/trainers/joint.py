"""Trains an encoder and a mimic together. No gradient passes from the mimic to the encoder."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctx_bongard.datasets.logo import BongardLOGO
from ctx_bongard.models.mimic import Kind, Mimic, MimicClassifier
from ctx_bongard.trainers.mimic_settings import PAPER_MODEL, MimicSettings
from ctx_bongard.trainers.settings import DRAWING_RECIPES, EncoderSettings
from ctx_bongard.trainers.task import Head
from ctx_bongard.trainers.teacher import mimic_loss, student_labels
from ctx_bongard.trainers.trainer import drawing_objective, drawing_preset, train_encoder
from ctx_core import Classifier, CtxError, Job, Report, Runtime, load_backbone

CLEAN_LABELS = {"noise": False, "trust": 1.0, "anchor_c": 2.5}  # Drawings have no wrong labels to guard against.
REPLAYED_STEPS = 32
REPLAYS = 8  # problems that the mimic sees for each that the encoder does


@dataclass
class JointSettings(MimicSettings, EncoderSettings):
    def check_frozen(self) -> None:
        """Refuses the flags that would do nothing to a mimic on a frozen encoder's stored features."""
        for name in sorted(vars(EncoderSettings()).keys() - vars(MimicSettings()).keys()):
            if getattr(self, name) != getattr(EncoderSettings, name):
                raise CtxError(f"`{name}` applies to drawings and untrained encoders, not to this run. Leave it out.")


def is_joint(preset: str, data: Path | None, backbone: str | None) -> bool:
    """Whether images pass through the encoder at every step, because they are generated or it is untrained."""
    if data is None:
        return True
    if backbone:
        return not load_backbone(backbone).pretrained
    return preset in ("narrow", "long") or BongardLOGO().recognises(data)


def joint_preset(name: str, data: Path | None) -> dict[str, Any]:
    return drawing_preset(name, data) | CLEAN_LABELS | (PAPER_MODEL if name == "paper" else {})


def train_jointly(kind: Kind, job: Job[JointSettings]) -> Report:
    """An encoder that is trained already stays frozen."""
    backbone = load_backbone(job.backbone or DRAWING_RECIPES[job.preset][0])

    def head(channels: int) -> Head:
        return MimicHead(
            job.run.recipe["trainer"], Mimic(job.settings.architecture(kind, channels)), job.settings, job.runtime
        )

    return train_encoder(job, backbone, None if backbone.pretrained else drawing_objective(job.settings), head)


class MimicHead(Head):
    """With our losses it also replays the features of recent steps, in new orders: they cost far less than images."""

    def __init__(self, name: str, mimic: Mimic, settings: JointSettings, runtime: Runtime) -> None:
        super().__init__()
        self.name, self.mimic, self.settings, self.runtime = name, mimic, settings, runtime
        self.recent: Tensor | None = None

    def forward(self, features: Tensor) -> Tensor:
        if self.settings.losses == "ours":
            features = self._replayed(features)
        count, _, side, _ = features.shape
        order = torch.rand(count, 2, side, 1, device=features.device).argsort(2)
        labels = student_labels(count, side - 1, self.settings.dropout, self.settings.noise, features.device)
        return mimic_loss(self.mimic, features.take_along_dim(order, 2), labels, self.runtime)

    def classifier(self) -> Classifier:
        return MimicClassifier(self.mimic, self.runtime)

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return self.mimic.state_dict(prefix="mimic."), {"mimic": asdict(self.mimic.architecture)}

    def get_extra_state(self) -> Tensor:
        return torch.empty(0) if self.recent is None else self.recent

    def set_extra_state(self, state: Tensor) -> None:
        self.recent = state.to(self.runtime.device) if len(state) else None

    def _replayed(self, features: Tensor) -> Tensor:
        recent = features if self.recent is None else torch.cat([features, self.recent])
        self.recent = recent[: REPLAYED_STEPS * len(features)]
        return self.recent[torch.randint(len(self.recent), (REPLAYS * len(features),), device=features.device)]
