"""How fast the main process could feed a GPU. The card and sixteen readers are stood in for by sleeping.

Hashing, handing out work, packing and storing are real. The limit is the time that the stand-in for the card sleeps.
"""

import os
import threading
import time

import pytest
import torch
from photo_files import SIZES, save_photos
from torch import nn

from ctx_core import Backbone, Runtime, load_backbone
from ctx_core.batching import in_batches
from ctx_core.concepts.batches import BATCH
from ctx_core.features.cache import CachedBackbone
from ctx_core.features.network import GPU_BATCH
from ctx_core.regions import Regions

IMAGES, READERS = 16384, 16
CARD_RATE, READER_RATE = 7200, 430  # images a second: ViT-B/16 alone on an H100, and one core reading 640 px
LAUNCHES = 200  # torch calls in a forward pass


class Card(nn.Module):
    def __init__(self):
        super().__init__()
        self.free_at, self.stream = 0.0, threading.Lock()

    def forward(self, pixels):
        with self.stream:
            done = self.free_at = max(self.free_at, time.perf_counter()) + len(pixels) / CARD_RATE
        features = torch.ones(1, 1, 768)
        for _ in range(LAUNCHES):
            features = features.abs()
        time.sleep(max(0, done - time.perf_counter()))
        return features.expand(len(pixels), 26, -1)


class AsIfOnAGpu(Backbone):
    """Features and regions of the default backbone's size."""

    module = region_module = Card
    batch_size = GPU_BATCH

    def fingerprint(self):
        return "as if on a GPU"

    def preprocess(self, image):
        time.sleep(1 / READER_RATE)
        return torch.zeros(1)

    def region_layout(self):
        layout = load_backbone("siglip2-b16").region_layout()
        packed = layout.compress(torch.randn(self.batch_size, len(layout.boxes), 768))
        object.__setattr__(layout, "compress", lambda features: Regions(*(part[: len(features)] for part in packed)))
        return layout


@pytest.mark.usefixtures("empty_store")
@pytest.mark.parametrize("at_once", [IMAGES, BATCH], ids=["embed", "search"])
def test_feeding(compare, tmp_path, monkeypatch, at_once):
    monkeypatch.setenv("CTX_READERS", str(READERS))
    monkeypatch.setattr("ctx_core.features.reading.load_keyed", lambda *_: None)
    images = save_photos(tmp_path / "photos", IMAGES, SIZES["640px"])
    os.sync()  # or writing out the photos would be timed too
    encoder = CachedBackbone(AsIfOnAGpu(), Runtime.choose("cpu", "fp32"))

    def encode():
        return sum(encoder.encode(some, regions=True).encoded for some in in_batches(images, at_once))

    assert compare(encode, limit=IMAGES / CARD_RATE, items=IMAGES, slow=True) == IMAGES
