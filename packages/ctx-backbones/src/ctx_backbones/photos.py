"""What pretrained photo encoders share: normalization and training views."""

import random
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ctx_backbones import inference
from ctx_backbones.preprocessing import Preprocessing
from ctx_backbones.views import View, quick_view
from ctx_core import Backbone, Runtime
from ctx_core.storage import file_fingerprint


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
    view: View = staticmethod(quick_view)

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
        """With the details that the fingerprint leaves out. Views are stored too, so other views need another key."""
        views = "" if self.view is quick_view else f" {self.view.__name__}"
        return f"{self.fingerprint()} {self.preprocessing}{views}"

    def preprocess(self, image: Image.Image) -> Tensor:
        return self.preprocessing.frame(image)

    def augment(self, image: Image.Image, rng: random.Random) -> Tensor:
        return torch.from_numpy(np.array(self.view(image, self.preprocessing.size, rng)))

    def module(self) -> nn.Module:
        return Normalized(self.network(), self.preprocessing)

    def accelerate(self, module: nn.Module, runtime: Runtime) -> Callable[[Tensor], Tensor]:
        return inference.rewrite(module, runtime)
