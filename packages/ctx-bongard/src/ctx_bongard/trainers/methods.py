"""The trainers: what each one trains, and by which recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ctx_bongard.datasets.logo import BongardLOGO
from ctx_bongard.models.mimic import Kind, Mimic
from ctx_bongard.trainers import settings as recipes
from ctx_bongard.trainers.base import EpisodeTrainer
from ctx_bongard.trainers.losses import Prototypes
from ctx_bongard.trainers.settings import EncoderSettings, MimicSettings, PMFSettings
from ctx_bongard.trainers.sources.base import Source
from ctx_core import Backbone, CtxError, Dataset, Embedded, Job, Run, load_backbone
from ctx_core.backbones import DEFAULT_BACKBONE
from ctx_core.registry import plugins


class ContrastiveTrainer(EpisodeTrainer):
    """`contrastive`: an encoder of drawings, for any classifier."""

    settings = EncoderSettings

    def preset(self, name: str, data: Path | Dataset | None, backbone: str | None) -> Mapping[str, Any]:
        tuning = name != "paper" and backbone and load_backbone(backbone).pretrained
        return recipes.drawing_recipe(name, data is None) | (recipes.FINE_TUNING if tuning else {})


class PMFTrainer(EpisodeTrainer):
    """`pmf` (Hu et al., 2022): fine-tunes a pretrained encoder so that prototypes classify its features."""

    settings = PMFSettings
    presets: Mapping[str, Mapping[str, Any]] = {
        "default": {"steps": 1000, "batch_size": 2, "learning_rate": 5e-6},
        "paper": {"steps": 40_000, "batch_size": 4, "learning_rate": 5e-7, "inputs": "paper", "batch_norm": "train"},
    }

    def backbone(self, job: Job[Any]) -> Backbone:
        if not (job.data or job.backbone):
            raise CtxError("pmf fine-tunes a pretrained encoder on your images. Give it `data`.")
        backbone = _photo_backbone(job) or load_backbone(
            recipes.PAPER_BACKBONE if job.preset == "paper" else DEFAULT_BACKBONE
        )
        if not backbone.pretrained:
            raise CtxError(f"pmf needs a pretrained encoder. To train {backbone.name}, use `plugin='contrastive'`.")
        return backbone

    def objective(self, job: Job[Any], channels: int, source: Source) -> nn.Module:
        return Prototypes()


class MimicTrainer(EpisodeTrainer):
    """`svm_mimic`, `prototype_mimic` and `set_to_set` (Raghuraman et al.). A pretrained encoder stays frozen."""

    settings = MimicSettings
    tunes_pretrained = False

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    def preset(self, name: str, data: Path | Dataset | None, backbone: str | None) -> Mapping[str, Any]:
        if _drawings(name, data, backbone):
            model = recipes.PAPER_MODEL if name == "paper" else {}
            return recipes.drawing_recipe(name, data is None) | recipes.CLEAN_LABELS | model
        if name == "default":
            return {}
        is_run = backbone and Path(backbone).is_absolute()  # as `train` names a run
        encoder = Run.open(str(backbone)).recipe["trainer"] if is_run else str(backbone)
        return recipes.paper_recipe(self.kind, encoder.removeprefix("paper:").partition("-")[0])

    def backbone(self, job: Job[Any]) -> Backbone | None:
        if not job.backbone and _drawings(job.preset, job.data, None):
            return super().backbone(job)
        return _photo_backbone(job)

    def mimic(self, job: Job[Any], channels: int, source: Source) -> Mimic:
        mimic = Mimic(job.settings.architecture(self.kind, channels))
        if mimic.architecture.anchored:
            source.fit_whitening(mimic.whitening)
        return mimic


def _photo_backbone(job: Job[Any]) -> Backbone | None:
    """The one that was named. With `inputs='paper'`, its `paper:` variant, and by default that of CLIP RN50."""
    data, chosen = job.data, job.backbone
    is_features = (
        plugins().create("dataset", "features").recognises(data)
        if isinstance(data, Path)
        else isinstance(data, Embedded)
    )
    if job.settings.inputs == "paper" and not is_features and not isinstance(chosen, Backbone):
        chosen = chosen or recipes.PAPER_BACKBONE
        if plugins().has("backbone", chosen) and plugins().has("backbone", variant := f"paper:{chosen}"):
            chosen = variant
    return load_backbone(chosen) if chosen else None


def _drawings(preset: str, data: Path | Dataset | None, backbone: str | None) -> bool:
    """Whether the recipes for drawings apply: by name, to generated problems, an untrained encoder or Bongard-LOGO."""
    if data is None or preset not in ("default", "paper"):
        return True
    if backbone:
        return not load_backbone(backbone).pretrained
    if isinstance(data, Path):
        return BongardLOGO().recognises(data)
    return data.details.get("dataset") == "logo" and not isinstance(data, Embedded)
