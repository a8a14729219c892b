"""The settings of trainers that train an encoder, and their recipes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ctx_core import LoopSettings, setting


@dataclass
class EncoderSettings(LoopSettings):
    batch_size: int = setting(8, "Problems a step.", minimum=1)
    augment: Literal["none", "stored", "fresh"] = setting(
        "fresh", "Augmented views. Only a frozen encoder stores them."
    )
    hierarchy: Path | None = setting(None, "A class,parent CSV: negatives come from sibling classes.")
    episodes: int = setting(2000, "Test episodes a split, for class folders.", minimum=1)
    losses: Literal["paper", "ours"] = setting("paper", "For an encoder: the paper's loss, or ours with side tasks.")
    optimizer: Literal["adamw", "muon"] = setting("adamw", "For an encoder. Muon suits short runs from scratch.")
    workers: int | None = setting(None, "Processes that prepare an encoder's images. Default: by the cores.", minimum=0)
    shapes: Path | None = setting(None, "Without DATA: a folder of Bongard-LOGO's shape tables, instead of our shapes.")
    scenes: float = setting(
        0.0, "Without DATA: the share of problems on size, count, position...", minimum=0, maximum=1
    )
    test_problems: int | None = setting(None, "Without DATA: problems a test split. Default: as LOGO.", minimum=1)


OURS = {"batch_size": 8, "learning_rate": 3e-3, "losses": "ours", "optimizer": "muon", "validations": 5}
DRAWING_RECIPES: dict[str, tuple[str, dict[str, Any]]] = {  # by preset, the default backbone and the settings
    "default": ("figures", OURS | {"steps": 1200, "scenes": 0.2}),
    "long": ("figures-wide", OURS | {"steps": 3500, "batch_size": 32, "scenes": 0.3}),
    "narrow": ("resnet12-narrow", OURS | {"steps": 1200}),
    "paper": ("resnet12", {"steps": 500_000, "batch_size": 2, "learning_rate": 5e-5, "weight_decay": 1e-4}),
}
