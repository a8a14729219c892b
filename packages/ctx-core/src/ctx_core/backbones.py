"""The contract of an image encoder."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image
from torch import Tensor, nn

from ctx_core.errors import CtxError
from ctx_core.registry import plugins
from ctx_core.runtime import Runtime

DEFAULT_BACKBONE = "siglip2-b16"


class Backbone(ABC):
    """Turns images into feature vectors. Creating one is cheap: only `module` and `encode_text` load weights."""

    name = ""  # what `load_backbone` takes to find it again
    size: int | None = None  # the shorter side that `preprocess` needs; JPEGs far larger are decoded smaller
    batch_size = 8  # images that one CPU thread encodes at a time
    pretrained = True  # False for random weights, which only a trainer may use
    has_text = False  # whether `encode_text` works

    @abstractmethod
    def fingerprint(self) -> str:
        """Text that changes whenever the weights or the preprocessing do. Concepts and runs check it."""

    @abstractmethod
    def preprocess(self, image: Image.Image) -> Tensor:
        """The module's input for one upright RGB image, of the same shape for every image."""

    @abstractmethod
    def module(self) -> nn.Module:
        """A new, trainable network from a batch of preprocessed images to features [N, D]."""

    def store_key(self) -> str:
        """What stored features are filed under, where that must tell apart more than the fingerprint does."""
        return self.fingerprint()

    def augment(self, image: Image.Image, rng: random.Random) -> Tensor:
        """Like `preprocess`, for a random training view. All randomness comes from `rng`."""
        return self.preprocess(image)

    def accelerate(self, module: nn.Module, runtime: Runtime) -> Callable[[Tensor], Tensor]:
        """A faster equivalent of `module`, which is frozen, on the device, and called under autocast by threads."""
        return module

    def encode_text(self, texts: Sequence[str], runtime: Runtime) -> Tensor:
        """Features [N, D] of texts, in the space of the image features, in fp32 on the CPU."""
        raise CtxError(f"The backbone {self.name} cannot read text. Use one that can, such as clip-vit-b32.")


def load_backbone(name: str | Path | Backbone) -> Backbone:
    """A backbone by its registered name, or the encoder of a trained run."""
    if isinstance(name, Backbone):
        return name
    if str(name) not in plugins().names("backbone") and Path(name).is_dir():
        from ctx_core.training.api import load_run

        backbone = load_run(name).backbone
        if backbone is None:
            raise CtxError(f"The run {name} was trained on a feature file and has no encoder. Name a backbone.")
        return backbone
    created: Backbone = plugins().create("backbone", str(name))
    created.name = created.name or str(name)
    return created
