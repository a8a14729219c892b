"""Backbones small enough for their runs to be committed."""

import zlib

import numpy as np
import torch
from torch import nn

from ctx_core import Backbone, hookimpl


class Tiny(Backbone):
    def __init__(self, pretrained=True, has_text=False):
        self.pretrained, self.has_text = pretrained, has_text

    def fingerprint(self):
        return "tiny"

    def preprocess(self, image):
        return torch.from_numpy(np.asarray(image.convert("L").resize((8, 8)), np.float32) / 127.5 - 1).flatten()

    def module(self):
        linear = nn.Linear(64, 16, bias=False)
        linear.weight.data = (torch.arange(16 * 64.0).square() % 101).view(16, 64) / 100 - 0.5
        return linear

    def encode_text(self, texts, runtime):
        return (torch.tensor([zlib.crc32(text.encode()) % 997 for text in texts])[:, None] * torch.arange(1, 17)).sin()


class Wide(Tiny):
    """The smallest that has a matrix for Muon."""

    def module(self):
        return nn.Sequential(nn.ZeroPad1d((0, 1)), nn.Linear(65, 32))


@hookimpl
def ctx_backbones():
    return {
        "tiny": Tiny,
        "tiny-text": lambda: Tiny(has_text=True),
        "tiny-untrained": lambda: Tiny(pretrained=False),
        "tiny-wide": lambda: Wide(pretrained=False),
    }
