"""The contract of an image encoder."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image
from torch import Tensor, nn

from ctx_core.errors import CtxError
from ctx_core.regions import RegionLayout
from ctx_core.runtime import Runtime

DEFAULT_BACKBONE = "siglip2-b16"


@dataclass(frozen=True)
class Channel:
    """What one feature measures, for classifiers that reason about single features."""

    name: str
    prior: float = 1.0  # the odds, against the other channels, that a concept turns on it
    resolution: float = 0.0  # the least difference that matters; 0 leaves it to the examples' spread
    absent: float | None = None  # the value that stands for "does not apply"

    def describe(self, low: float, high: float, values: Sequence[float]) -> str:
        """Words for lying between `low` and `high`, as these `values` do. One of the two may be infinite."""
        if math.isinf(low) or math.isinf(high):
            return f"{self.name} below {high:.3g}" if math.isinf(low) else f"{self.name} above {low:.3g}"
        return f"{self.name} between {low:.3g} and {high:.3g}"


class Backbone(ABC):
    """Turns images into feature vectors. Creating one is cheap: only its modules and `encode_text` load weights."""

    name = ""  # what `load_backbone` takes to find it again
    size: int | None = None  # the shorter side that `preprocess` needs; JPEGs far larger are decoded smaller
    batch_size = 8  # images that one CPU thread encodes at a time
    pretrained = True  # False for random weights, which only a trainer may use
    has_text = False  # whether `encode_text` works
    grey = False  # whether `preprocess` also takes mode L, which spares grey pictures two conversions
    classifier: str | None = None  # the name of one that suits its features, which `auto` then stands for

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

    def region_layout(self) -> RegionLayout | None:
        """The parts of a picture that `region_module` describes, if any. Small objects are found through them."""
        return None

    def region_module(self) -> nn.Module:
        """As `module`, but it gives [N, 1 + R, D]: the same features, then those of each region, in the same space."""
        raise NotImplementedError(f"{self.name} has a `region_layout`, so it needs a `region_module`.")

    def glance(self) -> "Backbone | None":
        """A much cheaper backbone, for the first look of a `quick` search. Both must read text."""
        return None

    def channels(self) -> Sequence[Channel]:
        """One for each feature, in order, if they have names."""
        return ()

    def encode_text(self, texts: Sequence[str], runtime: Runtime) -> Tensor:
        """Features [N, D] of texts, in the space of the image features, in fp32 on the CPU."""
        raise CtxError(f"The backbone {self.name} cannot read text. Use one that can, such as {DEFAULT_BACKBONE}.")


class BackboneId(NamedTuple):
    """Which backbone made some features. Name and fingerprint are None for features that were made elsewhere."""

    name: str | None = None
    fingerprint: str | None = None
    width: int | None = None  # of the features, where it is known
    loaded: Backbone | None = None  # the backbone itself, where it is at hand

    @classmethod
    def of(cls, backbone: Backbone | None, width: int | None = None) -> "BackboneId":
        return cls(backbone.name, backbone.fingerprint(), width, backbone) if backbone else cls(width=width)
