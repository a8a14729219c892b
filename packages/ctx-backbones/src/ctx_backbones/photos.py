"""What pretrained photo encoders share: normalization and the paper's augmentations."""

import math
import random
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import Tensor, nn

from ctx_backbones import inference
from ctx_backbones.preprocessing import Preprocessing
from ctx_core import Backbone, Runtime
from ctx_core.storage import file_fingerprint

JITTER = 0.2
GREY_CHANCE = 0.1
CROP_AREA = (0.08, 1.0)
CROP_ASPECT = (3 / 4, 4 / 3)


class Normalized(nn.Module):
    """Feeds `network` [N, 3, H, W] floats made from [N, H, W, 3] bytes, which are a quarter as much to move."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", 255 * torch.tensor(preprocessing.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(preprocessing.std), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        rows = pixels.flatten(2).float()  # whole rows vectorize; three channels do not
        width = pixels.shape[2]
        rows = rows.sub_(self.mean.repeat(width)).div_(self.std.repeat(width))
        return self.network(rows.view(pixels.shape).permute(0, 3, 1, 2))


class PhotoBackbone(Backbone):
    @property
    @abstractmethod
    def weights(self) -> Path: ...

    @property
    @abstractmethod
    def preprocessing(self) -> Preprocessing: ...

    @property
    @abstractmethod
    def architecture(self) -> str:
        """Whatever decides the features besides the weights and the preprocessing."""

    @abstractmethod
    def network(self) -> nn.Module:
        """The pretrained network on normalized [N, 3, H, W] input."""

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return 2 * max(self.preprocessing.size)  # with less room, reduced decoding would change the features

    def fingerprint(self) -> str:
        return f"{file_fingerprint(self.weights)} {self.architecture} {self.preprocessing.fingerprint()}"

    def store_key(self) -> str:
        return f"{self.fingerprint()} {self.preprocessing}"  # with the details that the fingerprint leaves out

    def preprocess(self, image: Image.Image) -> Tensor:
        return torch.from_numpy(np.array(self.preprocessing.frame(image)))

    def augment(self, image: Image.Image, rng: random.Random) -> Tensor:
        image = image.resize(self.preprocessing.size, Image.Resampling.BILINEAR, _random_box(*image.size, rng))
        if rng.random() < 0.5:
            image = ImageOps.mirror(image)
        for enhance in rng.sample([ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color], 3):
            image = enhance(image).enhance(rng.uniform(1 - JITTER, 1 + JITTER))
        if rng.random() < GREY_CHANCE:
            image = image.convert("L").convert("RGB")
        return torch.from_numpy(np.array(image))

    def module(self) -> nn.Module:
        return Normalized(self.network(), self.preprocessing)

    def accelerate(self, module: nn.Module, runtime: Runtime) -> Callable[[Tensor], Tensor]:
        return inference.rewrite(module, runtime)


def _random_box(width: int, height: int, rng: random.Random) -> tuple[float, float, float, float]:
    area = width * height * rng.uniform(*CROP_AREA)
    aspect = math.exp(rng.uniform(*map(math.log, CROP_ASPECT)))
    box_width, box_height = min(width, math.sqrt(area * aspect)), min(height, math.sqrt(area / aspect))
    left, top = rng.uniform(0, width - box_width), rng.uniform(0, height - box_height)
    return left, top, min(width, left + box_width), min(height, top + box_height)
