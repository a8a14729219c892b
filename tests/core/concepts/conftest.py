"""A backbone that reads words and regions, and a world of pictures for it in which the truth is known.

A picture is four patches, each a vector. One patch may show a thing, which is the direction of its word.
"""

import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

import ctx_core

WIDTH = 192
THINGS = ["fox", "owl", "kite", "boat", "lamp", "tent", "drum", "piano", "train", "candle"]
BOXES = torch.tensor([[0, row / 4, 1, (row + 1) / 4] for row in range(4)])


def direction(word):
    return F.normalize(torch.randn(WIDTH, generator=torch.Generator().manual_seed(zlib.crc32(word.encode()))), dim=0)


class Pool(nn.Module):
    def __init__(self, regions):
        super().__init__()
        self.regions = regions

    def forward(self, patches):
        return torch.cat([patches.mean(1, keepdim=True), patches], 1) if self.regions else patches.mean(1)


class Patches(ctx_core.Backbone):
    has_text, batch_size = True, 256

    def fingerprint(self):
        return "patches"

    def preprocess(self, image):
        return torch.from_numpy(np.asarray(image.convert("L"), np.float32) - 128)

    def module(self):
        return Pool(regions=False)

    def region_layout(self):
        return ctx_core.RegionLayout(BOXES, torch.eye(WIDTH))

    def region_module(self):
        return Pool(regions=True)

    def encode_text(self, texts, runtime):
        return torch.stack([direction(text.split()[-1]) for text in texts])


class World:
    """ROOT/<thing>/<number>.png shows that thing in row number % 4."""

    def __init__(self, root):
        self.root, self.backbone, generator = root, Patches(), torch.Generator().manual_seed(0)
        for thing in THINGS:
            (root / thing).mkdir()
            for number in range(32):
                patches = torch.randn(4, WIDTH, generator=generator) * 8
                patches[number % 4] += 170 * direction(thing)
                Image.fromarray((patches + 128).round().byte().numpy()).save(root / thing / f"{number:02}.png")

    def files(self, *things, start=0, stop=None):
        return [str(path) for thing in things for path in sorted((self.root / thing).iterdir())[start:stop]]

    def examples(self, thing, count=8):
        return self.files(thing, stop=count)

    def library(self, *without):
        """Every picture but the examples."""
        return self.files(*(thing for thing in THINGS if thing not in without), start=8)

    def learn(self, *sides, **options):
        return ctx_core.learn(*sides, backbone=self.backbone, **options)


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))
