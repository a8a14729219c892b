"""The settings of the zero-shot trainers. A number left at None is chosen on held-out seen classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ctx_core import CtxError, setting

CHOSEN = " Chosen by validation unless given."
DEFAULT_RULES = ("hypernym", "attribute")  # they apply without being named, and each has a setting for its weight
Pool = Path | Literal["unseen", "mixed"] | None  # the unlabelled images: the user's own, or which of the test images


@dataclass
class ZeroShotSettings:
    unseen: Path | None = setting(None, "A file that lists the classes whose images are only tested, one a line.")
    novel: Path | None = setting(None, "A file that lists further unseen classes, which have no images.")
    vectors: Path | None = setting(None, "A text file of word vectors. Without it, a text encoder reads the names.")
    text_encoder: str | None = setting(None, "Reads the names. By default the backbone, or else clip-vit-b32.")
    prompt: tuple[str, ...] = setting(("a photo of a {}.", "a photo of {}."), "What the text encoder reads, averaged.")
    attribute_vectors: bool = setting(False, "Use the attribute table as the class vectors, as xlsa17 does.")
    hierarchy: Path | None = setting(None, "A class,parent table, or a WordNet folder.")
    wordnet_root: str | None = setting(None, "Only take WordNet senses under this noun, such as animal.")
    attributes: Path | None = setting(None, "A class-by-attribute table with a header row.")
    frames: bool = setting(False, "Each folder inside a class folder is one video: average its frames.")
    seed: int = setting(0, "Seeds the splits and every batch.", minimum=0, maximum=2**31)
    ridge: float | None = setting(None, "Penalty of the regression on class vectors." + CHOSEN, minimum=1e-4)
    shrinkage: float | None = setting(None, "Shrinkage of the features' covariance." + CHOSEN, minimum=1e-4)
    text_weight: float | None = setting(None, "Weight of the backbone's image-text cosine." + CHOSEN, minimum=0)
    calibrate: bool = setting(True, "Lower the seen classes' scores by what validation finds (calibrated stacking).")

    def may_reduce(self) -> bool:
        """Whether wide features may be reduced to their principal directions."""
        return True

    def wanted_pool(self) -> tuple[Pool, float | None]:
        """What to learn from without labels, and its unseen share if the user gave that."""
        return None, None


@dataclass
class VseSettings(ZeroShotSettings):
    start: Literal["closed-form", "random"] = setting("closed-form", "Where gradient descent starts.")
    softmax: Literal["auto", "seen", "all"] = setting("auto", "Classes in the cross-entropy; auto is all with a pool.")
    steps: int = setting(100, "Optimiser steps.", minimum=0)
    batch_size: int = setting(128, "Labelled images a step, and as many from the pool.", minimum=1, maximum=2**16)
    learning_rate: float | None = setting(None, "Peak of the one-cycle schedule." + CHOSEN, minimum=0)
    weight_decay: float = setting(
        0.01, "Pulls towards the closed-form start; from a random one, the L2 penalty.", minimum=0
    )
    scale: float = setting(20.0, "Gamma, from cosines to logits.", minimum=1e-3, maximum=1e4)
    checkpoint_seconds: float = setting(30.0, "Time between checkpoints.", minimum=0)

    def may_reduce(self) -> bool:
        return self.start != "random"


@dataclass
class QfslSettings(VseSettings):
    pool: Literal["unseen", "mixed"] = setting("unseen", "Which test images form the unlabelled pool.")
    unlabelled: Path | None = setting(None, "Your own pool instead: images or a feature file.")
    unseen_share: float | None = setting(None, "The pool's unseen share. Estimated unless given.", minimum=0, maximum=1)
    bias_weight: float | None = setting(None, "Weight of the bias loss." + CHOSEN, minimum=0)

    def wanted_pool(self) -> tuple[Pool, float | None]:
        return self.unlabelled or self.pool, self.unseen_share


@dataclass
class CsnlSettings(QfslSettings):
    transductive: bool = setting(False, "Also learn from the unlabelled pool. Giving your own pool implies it.")
    cluster: bool = setting(True, "Move the unseen classes onto the pool's clusters before gradient descent.")
    balance: float | None = setting(None, "How equal those clusters are kept." + CHOSEN, minimum=0, maximum=1)
    joint_naming: bool = setting(True, "Name the clusters together, so that related classes get alike ones.")
    rules: Path | None = setting(None, "A file of your own rules, one a line.")
    rule: tuple[str, ...] = setting((), "A rule plugin to add.")
    hypernym_weight: float | None = setting(None, "The hypernym rule's weight; 0 is off." + CHOSEN, minimum=0)
    attribute_weight: float | None = setting(None, "The attribute rule's weight; 0 is off." + CHOSEN, minimum=0)
    rule_weight: float | None = setting(None, "Weight of your rules and rule plugins." + CHOSEN, minimum=0)
    pool_rule_weight: float = setting(1.0, "Multiplies the rules' weights on the pool.", minimum=0)
    rule_prior: bool = setting(True, "Let the rules shape the closed-form start too.")
    both_ways: bool = setting(True, "Rules that have a converse say iff rather than implies.")
    membership: Literal["set", "concept"] = setting("set", "inside(x, S) from the set's total, or as an or.")
    margin_start: float = setting(8.0, "The confidence margin at the first step.", minimum=0, maximum=100)
    margin_stop: float = setting(2.0, "The margin after it has fallen.", minimum=0, maximum=100)
    margin_epochs: float | None = setting(None, "How long it falls. By default, half of the steps.", minimum=0)

    def wanted_pool(self) -> tuple[Pool, float | None]:
        if not (self.transductive or self.unlabelled) and self.pool != "unseen":
            raise CtxError("`pool` chooses the images that `transductive` learns from. Add `transductive`.")
        return super().wanted_pool() if self.transductive or self.unlabelled else (None, None)

    def weight_of(self, rule: str) -> float | None:
        """The weight that the user gave this rule."""
        return vars(self)[weight_setting(rule)]


def weight_setting(rule: str) -> str:
    return f"{rule}_weight" if rule in DEFAULT_RULES else "rule_weight"
