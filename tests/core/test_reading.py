"""The processes that read images for a GPU, feeding a CPU here."""

import gc
import multiprocessing
import os
import signal
import sys
import time

import pytest
import torch

from ctx_backbones.pixels import Pixels
from ctx_core import CtxError, ImageRef, Runtime, progress
from ctx_core.features import reading
from ctx_core.features.cache import CachedBackbone
from ctx_core.images import find_images

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks readers")


@pytest.fixture
def forking(monkeypatch, empty_cache):
    monkeypatch.setattr(reading, "WORTH_STARTING", 1)
    monkeypatch.setenv("CTX_READERS", "3")


class Witness(Pixels):
    """Its last pixel says whether this process read it."""

    batch_size, parent = 10, os.getpid()

    def preprocess(self, image):
        return super().preprocess(image).index_fill(0, torch.tensor(15), float(os.getpid() == self.parent))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_processes_give_what_threads_do(forking, photos, tmp_path, monkeypatch, device):
    (broken := tmp_path / "broken.png").write_bytes(b"\x89PNG and no more")
    files = list(find_images(photos))
    images = [ImageRef(str(broken)), *files[1:], ImageRef("memory", content=lambda: files[0].open().read())]
    forked = CachedBackbone(Witness(), Runtime.choose(device, "fp32")).encode_once(images)
    monkeypatch.setenv("CTX_READERS", "0")
    threaded = CachedBackbone(Witness(), Runtime.choose(device, "fp32")).encode_once(images)
    assert torch.equal(forked.features[:, :720], threaded.features[:, :720]) and len(forked.features) == 144
    assert forked.skipped == threaded.skipped and forked.skipped[0].path == str(broken)
    assert forked.features[[0, 100, -1], -1].tolist() == [0, 0, 1] and threaded.features[:, -1].all()


def test_they_end_with_their_encoder(forking, photos):
    before, encoder = set(multiprocessing.active_children()), CachedBackbone(Pixels(), Runtime.choose("cpu"))
    encoder.encode(list(find_images(photos)))
    assert len(readers := set(multiprocessing.active_children()) - before) == 3
    del encoder
    gc.collect()
    assert all(multiprocessing.connection.wait([reader.sentinel], 30) for reader in readers)


def test_a_reader_that_dies_is_one_error(forking, photos):
    class Fatal(Witness):
        def preprocess(self, image):
            if os.getpid() != self.parent:
                os.kill(os.getpid(), signal.SIGKILL)
            return super().preprocess(image)

    with pytest.raises(CtxError, match=r"reading images near .*circles.* was killed"):
        CachedBackbone(Fatal(), Runtime.choose("cpu")).encode(list(find_images(photos)))


def test_only_a_large_job_on_a_gpu_starts_any(monkeypatch):
    monkeypatch.delenv("CTX_READERS", raising=False)
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    assert reading.reading_processes(cpu, 10**6) == reading.reading_processes(gpu, 10) == 0
    assert 0 < reading.reading_processes(gpu, 10**6) <= os.cpu_count()


def test_a_forecast_leaves_out_the_time_that_loading_took(monkeypatch):
    pace, ticks = progress.Pace(1000), (60 + step / 2 for step in range(40))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    forecasts = [pace.forecast(4) for _ in range(40)]
    monkeypatch.undo()
    assert [each for each in forecasts if each] == [pytest.approx(125)]
