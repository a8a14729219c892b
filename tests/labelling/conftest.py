import csv
import errno
import itertools
import os
import random
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import ctx_core
from ctx_cli.page.server import PageServer
from ctx_core.labelling import Session

TINTS = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "grey": (0, 0, 0), "yellow": (1, 1, 0)}
SIDE, EACH = 6, 30


class Halves(nn.Module):
    def forward(self, pixels):
        left = (torch.arange(SIDE) < SIDE / 2)[:, None]
        return torch.stack([pixels, pixels * left, pixels * ~left], 1).flatten(2)


class Tints(ctx_core.Backbone):
    """Reads pixels, each half of them as a region, and the names of the tints."""

    name, has_text = "tints", True
    layout = ctx_core.RegionLayout(torch.tensor([[0, 0, 0.5, 1], [0.5, 0, 1, 1]]), torch.eye(3 * SIDE**2))

    def fingerprint(self):
        return "tints"

    def preprocess(self, image):
        return torch.tensor(np.array(image.resize((SIDE, SIDE), Image.Resampling.BOX))) / 255 - 0.4

    def module(self):
        return nn.Flatten()

    def region_layout(self):
        return self.layout

    def region_module(self):
        return Halves()

    def encode_text(self, texts, runtime):
        def feature(text):
            tint = torch.tensor(TINTS.get(text.split()[-1], (0, 0, 0))).float()
            seed = torch.Generator().manual_seed(random.Random(text).getrandbits(32))
            return (tint - tint.mean()).repeat(SIDE**2) + torch.randn(3 * SIDE**2, generator=seed) / 10

        return torch.stack(list(map(feature, texts)))


@pytest.fixture(scope="session")
def tints():
    return Tints()


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Noise in five tints, a folder each. Every folder has the same file names."""
    root, rng = tmp_path_factory.mktemp("tinted"), np.random.default_rng(0)
    for name, tint in TINTS.items():
        (root / name).mkdir()
        for number in range(EACH):
            blocks = rng.integers(0, 170, (SIDE, SIDE, 3)) + 60 * np.array(tint)
            Image.fromarray(blocks.astype(np.uint8)).resize((48, 36), Image.Resampling.NEAREST).save(
                root / name / f"{number:02}.png"
            )
    return root


@pytest.fixture
def library(pictures, tmp_path):
    return Path(shutil.copytree(pictures, tmp_path / "photos"))


@pytest.fixture
def start(library, tmp_path, tints):
    """Makes sessions on red.ctx. None is closed, so each is as if it were killed."""

    def start(wait=True, **arguments):
        session = Session(tmp_path / "red.ctx", library, **{"backbone": tints, **arguments})
        return session.wait() if wait else session

    return start


@pytest.fixture
def on_file(tmp_path):
    """The labels in the table, by path."""

    def on_file():
        with (tmp_path / "red.labels.csv").open(newline="") as file:
            return {os.path.normpath(tmp_path / row["path"]): row["label"] for row in csv.DictReader(file)}

    return on_file


@pytest.fixture
def serve():
    """Serves a session from a thread. The server's `halt` waits until it has gone."""

    def serve(session):
        server = stack.enter_context(PageServer())
        (thread := threading.Thread(target=server.serve, args=[session])).start()
        server.halt = lambda: (server.stop(), thread.join())
        stack.callback(server.halt)
        return server

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def full_disk(monkeypatch):
    """Call it to fill the disk, and call what it returns to make room."""

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill():
        flush = os.fsync
        monkeypatch.setattr(os, "fsync", no_space)
        return lambda: monkeypatch.setattr(os, "fsync", flush)

    return fill


@pytest.fixture
def slow_encoder(empty_cache, monkeypatch):
    """Encoding stops at the 100th image until the event is set."""
    go_on, count, preprocess = threading.Event(), itertools.count(), Tints.preprocess

    def held_up(self, image):
        if next(count) >= 100:
            go_on.wait()
        return preprocess(self, image)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # with many, the whole library would be one chunk
    monkeypatch.setattr(Tints, "preprocess", held_up)
    yield go_on
    go_on.set()
    torch.set_num_threads(threads)
