"""A backbone."""

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor, nn

from ctx_core import Backbone


class Edges(Backbone):
    def fingerprint(self) -> str:
        return "edges 1"  # change it whenever the features change

    def preprocess(self, image: Image.Image) -> Tensor:
        edges = image.convert("L").resize((32, 32)).filter(ImageFilter.FIND_EDGES)
        return torch.from_numpy(np.asarray(edges, dtype=np.float32) / 255)[None]

    def module(self) -> nn.Module:
        return nn.Sequential(nn.AvgPool2d(4), nn.Flatten())
