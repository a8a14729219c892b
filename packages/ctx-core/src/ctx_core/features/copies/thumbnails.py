"""The small picture by which copies are recognised. It is a backbone, so that the store keeps it."""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ctx_core.backbones import Backbone

SIDE = 32
SAMPLED = 64  # pixels a side that are sampled for the colours and tones


class Thumbnails(NamedTuple):
    grey: Tensor  # [N, 32, 32] from 0 to 255, squashed to a square
    colours: Tensor  # [N, 6] the mean and the deviation of red, green and blue
    flatness: Tensor  # [N] the share of the pixels that have one of the two commonest tones

    @classmethod
    def of(cls, features: Tensor) -> "Thumbnails":
        return cls(features[:, :-7].unflatten(1, (SIDE, SIDE)), features[:, -7:-1], features[:, -1])


class Thumbnailer(Backbone):
    """A grey 32 x 32 thumbnail with its colours and flatness, as features [N, 1031]."""

    name, size, batch_size = "thumbnails", 4 * SIDE, 64

    def fingerprint(self) -> str:
        return f"thumbnails {SIDE}"

    def preprocess(self, image: Image.Image) -> Tensor:
        grey = image.convert("L")
        small = np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        colours = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX), np.float32).reshape(-1, 3).T.copy()
        tones = np.bincount(np.asarray(grey.resize((SAMPLED, SAMPLED), Image.Resampling.NEAREST)).ravel() // 4)
        flatness = np.sort(tones)[-2:].sum() / SAMPLED**2
        parts = small.ravel(), colours.mean(1), colours.std(1), [flatness]
        return torch.from_numpy(np.concatenate(parts, dtype=np.float32))

    def module(self) -> nn.Module:
        return nn.Identity()
