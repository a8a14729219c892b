"""The settings of the mimic trainers, and the paper's recipes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ctx_bongard.models.mimic import Architecture, Kind
from ctx_core import LoopSettings, setting


@dataclass
class MimicSettings(LoopSettings):
    batch_size: int = setting(32, "Episodes a step.", minimum=1)
    learning_rate: float = setting(2e-3, "Peak of the one-cycle schedule.", minimum=0)
    anchored: bool = setting(True, "Start from the closed-form rule on whitened features, and learn a correction.")
    trust: float = setting(0.5, "The share of the correction to apply; lower suits new concepts.", minimum=0, maximum=1)
    anchor_c: float = setting(0.7, "Channels times the C of the SVM it starts from; lower bears noise.", minimum=1e-3)
    depth: int = setting(2, "Transformer blocks.", minimum=1, maximum=64)
    heads: int = setting(4, "Attention heads.", minimum=1)
    head_width: int = setting(16, "Channels a head.", minimum=1)
    dropout: bool = setting(True, "Support dropout: the student sees 2 to 6 supports a side.")
    noise: bool = setting(True, "Label noise: a quarter of the batches have one swapped pair.")
    augment: Literal["none", "stored", "fresh"] = setting("none", "Augmented views: kept, or new at every step.")
    views: int = setting(4, "Views of each image for `augment='stored'`.", minimum=1)
    hierarchy: Path | None = setting(None, "A class,parent CSV: negatives come from sibling classes.")
    episodes: int = setting(2000, "Test episodes a split, for class folders.", minimum=1)

    def architecture(self, kind: Kind, channels: int) -> Architecture:
        anchored = self.anchored and kind != "set_to_set"  # which has no teacher to start from
        return Architecture(
            kind, channels, self.depth, self.heads, self.head_width, anchored, self.trust, self.anchor_c
        )


PAPER_MODEL = {"anchored": False, "depth": 6, "heads": 8, "head_width": 64, "learning_rate": 5e-5}
PAPER_STEPS = {  # where a trainer on this kind of encoder needs other than 10,000
    ("svm", "dino"): 20_000,
    ("prototype", "dino"): 30_000,
    ("prototype", "pmf"): 40_000,
}


def paper_recipe(kind: Kind, encoder: str) -> dict[str, Any]:
    """For a frozen encoder, as on Bongard-HOI."""
    steps = 2000 if kind == "set_to_set" else PAPER_STEPS.get((kind, encoder), 10_000)
    return PAPER_MODEL | {"steps": steps, "batch_size": 16, "weight_decay": 0.01, "augment": "fresh"}
