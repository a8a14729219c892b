"""Reading, decoding and framing for the default backbone, with no network. The limit is a free process on each core."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from photo_files import SIZES, save_photos
from PIL import Image
from torch import nn

from ctx_core import Backbone, Runtime, load_backbone
from ctx_core.features.cache import CachedBackbone
from ctx_core.features.reading import Reader
from ctx_core.storage.digests import image_keys
from ctx_core.storage.store import FeatureStore

pytestmark = pytest.mark.usefixtures("empty_store")


class Corner(nn.Module):
    def forward(self, pixels):
        return pixels[:, 0, 0]


class NoNetwork(Backbone):
    module, batch_size = Corner, 16

    def __init__(self):
        default = load_backbone("siglip2-b16")
        self.size, self.frame = default.size, default.preprocess

    def fingerprint(self):
        return "no network"

    def preprocess(self, image):
        return self.frame(image)


def read(jobs):
    torch.set_num_threads(1)
    reader, start = Reader(NoNetwork()), time.perf_counter()
    for job in jobs:
        reader.one(*job)
    return time.perf_counter() - start


def read_with_pillow(jobs):
    pytest.importorskip("pillow_heif").register_heif_opener()
    start = time.perf_counter()
    for _, image in jobs:
        with Image.open(image.path) as picture:
            picture.draft("RGB", (448, 448))
            picture.convert("RGB").resize((224, 224))
    return time.perf_counter() - start


@pytest.mark.parametrize("readers", ["threads", "processes"])
@pytest.mark.parametrize(
    ("kind", "size", "count"), [("JPEG", "640px", 4096), ("JPEG", "12MP", 256), ("HEIC", "12MP", 64)]
)
def test_reading(compare, tmp_path, monkeypatch, kind, size, count, readers):
    images, cores = save_photos(tmp_path / "photos", count, SIZES[size], kind), torch.get_num_threads()
    monkeypatch.setenv("CTX_READERS", str(cores * (readers == "processes")))
    monkeypatch.setattr("ctx_core.features.reading.WORTH_STARTING", 1)
    with FeatureStore() as store:
        jobs = list(zip(image_keys(images, store), images, strict=True))
    with ProcessPoolExecutor(cores, multiprocessing.get_context("fork")) as pool:
        shares = [jobs[core::cores] for core in range(cores)]
        limit, pillow = (max(pool.map(function, shares)) for function in (read, read_with_pillow))
    encoder = CachedBackbone(NoNetwork(), Runtime.choose("cpu", "fp32"))
    peer = {"Pillow, a process a core": pillow}
    assert compare(lambda: encoder.encode_once(images), peer, limit=limit, items=count, slow=True).encoded == count
