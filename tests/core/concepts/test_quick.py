"""`quick`, with a backbone that reads a picture's pixels as its features, and a glance that reads them with noise."""

import logging
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import average_precision_score
from torch import nn

import ctx_core
from ctx_core import Backbone, CtxError, RegionLayout, progress
from ctx_core.concepts import batches

WIDTH, COUNT, SORTS = 32, 1500, 30
TURN = torch.linalg.qr(torch.randn(WIDTH, WIDTH, generator=torch.Generator().manual_seed(0))).Q


def meaning(text):
    return torch.randn(WIDTH, generator=torch.Generator().manual_seed(zlib.crc32(text.encode())))


class Exact(Backbone):
    name, has_text, batch_size = "exact", True, 64

    def __init__(self):
        self.seen = []

    def fingerprint(self):
        return self.name

    def preprocess(self, image):
        self.seen.append(image)
        return self.read(torch.tensor(np.asarray(image)[:, :, 0]).float() / 16 - 8)

    def read(self, rows):
        return rows[0]

    def module(self):
        return nn.Identity()

    def encode_text(self, texts, runtime):
        return torch.stack([self.read(torch.stack([meaning(text), torch.zeros(WIDTH)])) for text in texts])

    def glance(self):
        return Blurred()


class Blurred(Exact):
    name = "blurred"

    def read(self, rows):
        return rows.sum(0) @ TURN


class Twice(nn.Module):
    def forward(self, features):
        return features[:, None].expand(-1, 3, -1)


class WithRegions(Exact):
    name, region_module = "regions", Twice

    def region_layout(self):
        return RegionLayout(torch.tensor([[0, 0, 0.5, 1], [0.5, 0, 1, 1]]), torch.eye(WIDTH)[:, :16])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A picture's first row is its sort plus noise, and its second is more noise."""
    folder, generator = tmp_path_factory.mktemp("library"), torch.Generator().manual_seed(1)
    for number in range(COUNT):
        rows = torch.randn(2, WIDTH, generator=generator) * torch.tensor([[0.8], [1.0]])
        rows[0] += meaning(f"sort {number % SORTS}")
        pixels = (16 * (rows + 8)).clamp(0, 255).byte().numpy()
        Image.fromarray(pixels).save(folder / f"{number % SORTS:02}-{number}.png")
    (folder / "broken.png").write_bytes(b"\x89PNG")
    return folder


def learned(library, backbone):
    return ctx_core.learn(sorted(library.glob("00-*"))[:6], backbone=backbone)


def precision(ranking):
    truth = ["/00-" in each.path for each in ranking]
    return average_precision_score(truth, -np.arange(len(truth)))


@pytest.mark.parametrize("kind", [Exact, WithRegions])
def test_a_few_full_looks_find_what_all_would(library, empty_cache, kind, caplog):
    caplog.set_level(logging.INFO)
    concept = learned(library, backbone := kind())
    quick = ctx_core.predict(concept, library, quick=True)
    looks = len(backbone.seen)
    assert looks < COUNT / 5 and "only glanced at 1,2" in caplog.text
    assert len(quick) == COUNT and [entry.path for entry in quick.skipped] == [str(library / "broken.png")]

    again = ctx_core.predict(concept, library, quick=True)
    assert len(backbone.seen) - looks < looks / 2 and precision(again) == pytest.approx(precision(quick), abs=0.02)

    full = ctx_core.predict(concept, library)
    assert len(backbone.seen) == COUNT and precision(quick) > precision(full) - 0.03 > 0.8
    assert list(ctx_core.predict(concept, library, quick=True)) == list(full)


def test_matches_have_had_a_full_look(library, empty_cache):
    ranking = ctx_core.find(library, pos=sorted(library.glob("00-*"))[:6], backbone=Exact(), quick=True)
    assert ranking.n_matches > 20 and ctx_core.embed([each.path for each in ranking.matches()], Exact()).encoded == 0


def test_it_needs_no_store(library, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / "file" / "cache"))
    concept = learned(library, backbone := Exact())
    assert precision(ctx_core.predict(concept, library, quick=True)) > 0.8 and len(backbone.seen) < COUNT / 5


def test_sorting_into_classes_looks_at_the_doubtful(library, empty_cache):
    classes = {name: sorted(library.glob(f"{name}-*"))[:4] for name in (f"{sort:02}" for sort in range(SORTS))}
    concept = ctx_core.learn(classes=classes, backbone=(backbone := Exact()))
    ranking = ctx_core.predict(concept, library, quick=True)
    assert np.mean([f"/{each.label}-" in each.path for each in ranking]) > 0.8 and len(backbone.seen) < COUNT / 2


def test_a_small_library_is_simply_encoded(library, empty_cache):
    concept, few = learned(library, Exact()), sorted(library.glob("0[0-3]-*"))
    assert list(ctx_core.predict(concept, few, quick=True)) == list(ctx_core.predict(concept, few))


def test_without_a_cheaper_backbone_it_says_so(ctx, photos):
    code, out, err = ctx("find", photos, "--pos", photos / "dots", "--backbone", "pixels", "--quick")
    assert code == 0 and "dots" in out and "--quick changes nothing" in err


def test_it_cannot_be_alone(library):
    with pytest.raises(CtxError, match="`quick` learns from the library"):
        ctx_core.predict(learned(library, Exact()), library, quick=True, alone=True)


def test_a_long_first_search_says_how_long_and_offers_it(library, empty_cache, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(progress.Pace, "forecast", lambda self, count: 2.0 * self.total)
    monkeypatch.setattr(batches, "SAMPLE", 300)
    ctx_core.predict(concept := learned(library, Exact()), library)
    [note] = [message for message in caplog.messages if "will take" in message]
    assert "about 50 minutes" in note and "`quick`" in note
    caplog.clear()
    ctx_core.predict(concept, library)
    assert "will take" not in caplog.text
