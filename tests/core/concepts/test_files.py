import json
import math
import os
import pickle

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import ctx_core
from ctx_core import CtxError, load_concept, storage
from ctx_core.classifiers.auto.classifier import Auto


@pytest.fixture(scope="module")
def saved(photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("concept") / "rings.ctx"
    sides = (sorted((photos / name).iterdir())[:6] for name in ("rings", "dots"))
    return ctx_core.learn(*sides, out=path, backbone="pixels"), path


def rewritten(path, target, tensors=(), info=()):
    old_tensors, old_info = storage.read_tensors(path, "concept")
    kept = {name: tensor for name, tensor in (old_tensors | dict(tensors)).items() if tensor is not None}
    header = {"kind": "concept", "format": 1, **old_info, **dict(info)}
    safetensors.torch.save_file(kept, target, {"ctx": json.dumps(header)})
    return target


def test_a_saved_concept_is_small_names_no_photo_and_predicts_the_same(saved, photos):
    concept, path = saved
    content, loaded = path.read_bytes(), load_concept(path)
    assert len(content) < 60_000 and b".png" not in content and os.fsencode(photos.parent) not in content
    assert (loaded.backbone, loaded.assessment, loaded.review) == ("pixels", concept.assessment, None)
    assert list(ctx_core.predict(path, photos)) == list(ctx_core.predict(concept, photos))


def test_format_one_keeps_its_meaning(tmp_path):
    """Written out from the documented layout, so that a change to the reader or the formula fails here."""
    tensors = {
        "support": torch.tensor([[1.0, 0.0], [0.0, 1.0]]),
        "labels": torch.tensor([0, 1]),
        "held_out": torch.eye(2),
        "digests": torch.zeros(2, 16, dtype=torch.uint8),
        "centre": torch.tensor([[0.5, 0.5]]),
        "gain": torch.tensor([[2.0, 1.0]]),
        "weight": torch.tensor([[-1.0, 3.0]]),
        "bias": torch.tensor([0.25]),
        "pull": torch.tensor([[-1.0, 2.0]]),
        "wariness": torch.tensor([0.5]),
        "directions": torch.tensor([[1, 2], [3, -4]], dtype=torch.int8),
        "sharpness": torch.tensor([0.25]),
        "offset": torch.tensor([[0.5, -1.0]]),
    }
    info = """{"kind": "concept", "format": 1, "classes": ["negative", "positive"], "binary": true,
        "backbone": {"name": "b", "fingerprint": "f"}, "classifier": {"name": "auto", "fingerprint": null},
        "line": {"slope": 1, "intercept": 0}, "reach": 0.5, "trust": null,
        "names": {"positive": ["fox"]}, "added later": 1}"""
    safetensors.torch.save_file(tensors, tmp_path / "old.ctx", {"ctx": info})
    concept = load_concept(tmp_path / "old.ctx")
    assert concept.names == ["fox"]
    expected = 1 + 1.5 + 0.25 - math.exp(-2.5) + 2 - 0.5 * math.log(2)
    concept.save(tmp_path / "again.ctx")
    for each in (concept, load_concept(tmp_path / "again.ctx")):
        assert Auto().score(
            each.state, each.support, each.labels[None], torch.tensor([[0.0, 7.0]])
        ).item() == pytest.approx(expected)


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    with pytest.raises(CtxError, match=r"new\.ctx has format 3 .* Upgrade ctx"):
        load_concept(rewritten(saved[1], tmp_path / "new.ctx", info={"format": 3, "classes": None}))


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(saved, share):
    content, cut = saved[1].read_bytes(), saved[1].with_name("cut")
    cut.write_bytes(content[: int(share * len(content))])
    with pytest.raises(CtxError, match="cut is damaged or is not a concept"):
        load_concept(cut)


@pytest.mark.parametrize(
    ("tensors", "info"),
    [
        ({"support": None}, {}),
        ({"support": torch.zeros(12)}, {}),
        ({"support": torch.full((12, 768), torch.nan)}, {}),
        ({"support": torch.zeros(12, 768, dtype=torch.int8)}, {}),
        ({"labels": torch.full((12,), 1 << 40)}, {}),
        ({"labels": torch.ones(12, dtype=torch.int64)}, {}),
        ({"pull": torch.zeros(1, 11)}, {}),
        ({"bias": torch.tensor([torch.inf])}, {}),
        ({}, {"classes": ["a", "a"], "binary": False}),
        ({"directions": torch.zeros(3, 768, dtype=torch.int8)}, {}),
        ({}, {"classes": "ab"}),
        ({}, {"classes": [str(n) for n in range(1000)], "binary": False}),
        ({}, {"backbone": {"name": ["pixels"], "fingerprint": ""}}),
        ({}, {"backbone": {"name": "a\0b", "fingerprint": ""}}),
        ({}, {"line": {"slope": math.nan, "intercept": 0}}),
        ({}, {"reach": 10**400}),
        ({}, {"trust": [1]}),
        ({}, {"names": {"positive": [{}]}}),
        ({}, {"format": "1"}),
    ],
)
def test_inconsistent_content_is_refused(saved, tmp_path, tensors, info):
    with pytest.raises(CtxError, match=r"bad\.ctx is damaged"):
        load_concept(rewritten(saved[1], tmp_path / "bad.ctx", tensors, info))


def test_other_things_are_refused_and_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "pickle").write_bytes(pickle.dumps(Payload()))
    (tmp_path / "huge header").write_bytes((1 << 62).to_bytes(8, "little") + b"{}")
    safetensors.torch.save_file({}, tmp_path / "nested", {"ctx": "[" * 200_000})
    safetensors.torch.save_file({"x": torch.ones(1)}, tmp_path / "foreign")
    storage.write_tensors(tmp_path / "model", "model", {}, {})
    os.mkfifo(tmp_path / "pipe")
    for name in ("pickle", "huge header", "nested", "foreign", "model", "pipe", "missing"):
        with pytest.raises(CtxError, match=name):
            load_concept(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("info", "message"),
    [
        ({"backbone": {"name": "os:system", "fingerprint": ""}}, "needs the backbone os:system"),
        ({"backbone": {"name": "gone", "fingerprint": ""}}, "if it moved, give `backbone`"),
        ({"backbone": {"name": "pixels", "fingerprint": "other"}}, "pixels, which has changed"),
        ({"classifier": {"name": "os.system", "fingerprint": None}}, "Unknown classifier"),
    ],
)
def test_names_in_a_file_must_match_what_is_installed(saved, photos, tmp_path, info, message):
    with pytest.raises(CtxError, match=message):
        ctx_core.predict(rewritten(saved[1], tmp_path / "odd.ctx", dict.fromkeys(saved[0].state), info), photos)


def test_a_file_alone_starts_no_download(saved, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("ctx_core.resolve.predictors.load_backbone", pytest.fail)
    info = {"backbone": {"name": "open_clip:stranger/model", "fingerprint": ""}}
    with pytest.raises(CtxError, match="If you trust it, give `backbone`"):
        ctx_core.predict(rewritten(saved[1], tmp_path / "hub.ctx", info=info), photos)


def test_a_moved_backbone_is_found_by_its_fingerprint(saved, photos, tmp_path):
    info = {"backbone": {"name": "/gone/encoder", "fingerprint": saved[0].made_by.fingerprint}}
    moved = rewritten(saved[1], tmp_path / "moved.ctx", info=info)
    assert list(ctx_core.predict(moved, photos, backbone="pixels")) == list(ctx_core.predict(saved[1], photos))


def test_numbers_that_overflow_give_no_labels(saved, photos, tmp_path):
    huge = {name: torch.full((1, 768), 3e38) for name in ("gain", "weight")}
    with pytest.raises(CtxError, match="NaN"):
        ctx_core.predict(rewritten(saved[1], tmp_path / "huge.ctx", huge), photos)
