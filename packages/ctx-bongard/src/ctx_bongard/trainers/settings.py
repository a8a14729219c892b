"""The trainers' settings, and their recipes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ctx_bongard.models.mimic import Architecture, Kind
from ctx_core import LoopSettings, setting
from ctx_core.errors import unknown_name

Augment = Literal["none", "stored", "fresh"]
BATCH_SIZE = "Episodes a step."
AUGMENT = "Augmented views: fresh at every step, or a few stored ones if features are stored."


@dataclass
class EncoderSettings(LoopSettings):
    batch_size: int = setting(8, BATCH_SIZE, minimum=1)
    augment: Augment = setting("fresh", AUGMENT)
    inputs: Literal["ours", "paper"] = setting("ours", "paper: its views, DINO input, truncated JPEGs and clip-rn50.")
    batch_norm: Literal["frozen", "train"] = setting("frozen", "The mode of a pretrained encoder that is fine-tuned.")
    hierarchy: Path | None = setting(None, "A class,parent CSV: negatives come from sibling classes.")
    episodes: int = setting(2000, "Test episodes a split, for class folders.", minimum=1)
    losses: Literal["paper", "ours"] = setting("paper", "An encoder's loss: contrastive, or ours with side tasks.")
    optimizer: Literal["adamw", "muon"] = setting("adamw", "Muon suits short runs from random weights.")
    light: bool = setting(
        False, "Unless a backbone is given, train figures-light, which takes half the time of figures."
    )
    workers: int | None = setting(None, "Processes that prepare an encoder's images. Default: by the cores.", minimum=0)
    shapes: Path | None = setting(None, "Without DATA: a folder of Bongard-LOGO's shape tables, instead of our shapes.")
    scenes: float = setting(0.0, "Without DATA: the share of problems on size, count or layout.", minimum=0, maximum=1)
    test_problems: int | None = setting(None, "Without DATA: problems a test split. Default: as LOGO.", minimum=1)


@dataclass
class PMFSettings(EncoderSettings):
    losses: Literal["paper"] = setting("paper", "The loss of Hu et al.: cross-entropy on cosines to the prototypes.")


@dataclass
class MimicSettings(EncoderSettings):
    batch_size: int = setting(32, BATCH_SIZE, minimum=1)
    augment: Augment = setting("none", AUGMENT)
    learning_rate: float = setting(2e-3, "Peak of the one-cycle schedule.", minimum=0)
    anchored: bool = setting(True, "Start from the closed-form rule on whitened features, and learn a correction.")
    trust: float = setting(0.5, "The share of the correction to apply; lower suits new concepts.", minimum=0, maximum=1)
    anchor_c: float = setting(0.7, "The starting SVM's C times the channels; lower suits noisy labels.", minimum=1e-3)
    depth: int = setting(2, "Transformer blocks.", minimum=1, maximum=64)
    heads: int = setting(4, "Attention heads.", minimum=1)
    head_width: int = setting(16, "Channels a head.", minimum=1)
    dropout: bool = setting(True, "Support dropout: the student sees 2 to 6 supports a side.")
    noise: bool = setting(True, "Label noise: a quarter of the batches have one swapped pair.")
    views: int = setting(4, "How many views of each image are stored.", minimum=1)

    def architecture(self, kind: Kind, channels: int) -> Architecture:
        anchored = self.anchored and kind != "set_to_set"  # which has no teacher to start from
        return Architecture(
            kind, channels, self.depth, self.heads, self.head_width, anchored, self.trust, self.anchor_c
        )


OURS = {"batch_size": 8, "learning_rate": 3e-3, "losses": "ours", "optimizer": "muon", "validations": 5}
DRAWING_RECIPES: dict[str, tuple[str, dict[str, Any]]] = {  # by preset, the default backbone and the settings
    "default": ("figures", OURS | {"steps": 1200, "scenes": 0.2, "light": True}),
    "long": ("figures-wide", OURS | {"steps": 3500, "batch_size": 32, "scenes": 0.3}),
    "narrow": ("resnet12-narrow", OURS | {"steps": 1200}),
    "paper": ("resnet12", {"steps": 500_000, "batch_size": 2, "learning_rate": 5e-5, "weight_decay": 1e-4}),
}
FINE_TUNING = {"optimizer": "adamw", "learning_rate": 1e-5}  # A rate for random weights would wipe out trained ones.
CLEAN_LABELS = {"noise": False, "trust": 1.0, "anchor_c": 2.5}  # Drawings have no wrong labels to guard against.
PAPER_BACKBONE = "clip-rn50"
PAPER_MODEL = {"anchored": False, "depth": 6, "heads": 8, "head_width": 64, "learning_rate": 5e-5}
PAPER_STEPS = {  # where a trainer on this kind of encoder needs other than 10,000
    ("svm", "dino"): 20_000,
    ("prototype", "dino"): 30_000,
    ("prototype", "pmf"): 40_000,
}


def paper_recipe(kind: Kind, encoder: str) -> dict[str, Any]:
    """For a frozen encoder, as on Bongard-HOI."""
    steps = 2000 if kind == "set_to_set" else PAPER_STEPS.get((kind, encoder), 10_000)
    return PAPER_MODEL | {"steps": steps, "batch_size": 16, "weight_decay": 0.01, "augment": "fresh", "inputs": "paper"}


def drawing_recipe(preset: str, generated: bool) -> dict[str, Any]:
    """Generated problems are never the same twice, so only the preset `paper` augments them."""
    if preset not in DRAWING_RECIPES:
        raise unknown_name("`preset`", preset, DRAWING_RECIPES)
    return {"augment": "none" if generated and preset != "paper" else "fresh", **DRAWING_RECIPES[preset][1]}
