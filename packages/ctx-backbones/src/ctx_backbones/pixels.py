"""The backbone that learns nothing: a thumbnail as a vector."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ctx_core import Backbone

SIDE = 16


class Pixels(Backbone):
    size = 4 * SIDE
    batch_size = 64

    def fingerprint(self) -> str:
        return f"pixels {SIDE}"

    def preprocess(self, image: Image.Image) -> Tensor:
        thumbnail = image.resize((SIDE, SIDE), Image.Resampling.BOX)
        return torch.from_numpy(np.asarray(thumbnail, dtype=np.float32) / 127.5 - 1)

    def module(self) -> nn.Module:
        return nn.Flatten()
