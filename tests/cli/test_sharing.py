"""Reports and feature files say nothing about where things are."""

import base64
import os
import re
import shutil
from pathlib import Path

import pytest
import torch

import ctx_core
from ctx_core import storage
from ctx_core.storage.places import Shortener, way_to


@pytest.fixture
def library(ctx, photos, tmp_path, monkeypatch):
    """In a home directory that is not the working folder."""
    monkeypatch.setenv("HOME", str(home := tmp_path / "users" / "ada lovelace"))
    library = shutil.copytree(photos, home / "my photos")
    (library / "dots/broken.png").write_text("x")
    shutil.copy(library / "rings/00.png", library / "rings/again.png")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return library


def text_of(page):
    """With its plots decoded, and without its pictures."""
    text = re.sub(r'data:image/jpeg[^"]*', "", Path(page).read_text())
    return re.sub(r'data:image/svg\+xml;base64,([^"]*)', lambda found: base64.b64decode(found[1]).decode(), text)


def test_top_pictures_and_names_nothing_else(ctx, library):
    ctx_core.learn(library / "rings", library / "dots", backbone="pixels", out="c.ctx")
    assert ctx("predict", "c.ctx", library, "--top", 3, "--report", "r.html").code == 0
    assert Path("r.html").read_text().count("data:image/jpeg") == 3 and "broken" not in text_of("r.html")


@pytest.mark.parametrize("spell", [str, os.path.relpath])
def test_no_report_names_a_place(ctx, library, tmp_path, spell):
    data, run, quick = spell(library), spell(library.parent / "run"), ("--episodes", 8, "--backbone", "pixels")
    commands = [
        ("learn", "--pos", f"{data}/rings", "--neg", f"{data}/dots", "--out", "c.ctx", "--backbone", "pixels"),
        ("predict", "c.ctx", data),
        ("train", "--plugin", "svm_mimic", data, "--steps", 1, "--validations", 0, "--out", run, *quick),
        ("eval", data, "--classifier", run, "--shots", "2-3", *quick),
    ]
    for command in commands:
        assert ctx(*command, "--report", "r.html").code == 0
        text = text_of("r.html")
        assert "dots/broken.png" in text and "lovelace" not in text and tmp_path.name not in text


def test_shortening_text(library):
    short = Shortener(str(library))
    assert short.text(f"{library}/dots/a b.png, /gone/for/good.png") == "dots/a b.png, good.png"
    assert short.text(f"timm:{library.parent}/model in {library.parent}.") == "timm:model in ~."
    assert short.text(plain := "ViT-B/16, a / b, https://host/x/y, runs/a") == plain
    assert Shortener("/", str(library.parents[1])).path(str(library / "a.png")) == "a.png"
    assert way_to("/mnt/photos", "/srv/features") == "./photos"


def test_shortening_asks_the_disk_a_few_times_for_each_path(tmp_path, monkeypatch):
    (folder := tmp_path / "my photos").mkdir()
    asked, isdir = [], os.path.isdir
    monkeypatch.setattr(os.path, "isdir", lambda path: asked.append(path) or isdir(path))
    text = Shortener(str(tmp_path)).text(f"{folder}/a.png and /gone//for/good.png; " * 500)
    assert text == "my photos/a.png and good.png; " * 500
    assert len(asked) <= 500 * (len(folder.parts) + 4)


def test_a_feature_file_names_no_place_and_finds_its_images(library, tmp_path):
    embedded = ctx_core.embed(library, "pixels")
    embedded.backbone = f"timm:{library}"
    ctx_core.embed(embedded, out="f.safetensors")
    content = Path("f.safetensors").read_bytes()
    assert b"lovelace" not in content and tmp_path.name.encode() not in content
    read = ctx_core.read_dataset(shutil.move("f.safetensors", tmp_path))
    assert (read.images, read.skipped, read.backbone) == (embedded.images, embedded.skipped, embedded.backbone)


def test_a_feature_file_moves_with_its_images(library, tmp_path, monkeypatch):
    ctx_core.embed(library, "pixels", out=library.parent / "features/f.safetensors")
    moved = library.parent.rename(tmp_path / "moved")
    monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / "another machine"))
    images = ctx_core.read_dataset(moved / "features/f.safetensors").images
    assert len(images) == 145 and all(os.path.isfile(image.path) for image in images)


def test_a_feature_file_with_absolute_paths_opens(tmp_path):
    index = b"""{"images": [["/photos/a.png", null]], "layout": {"names": ["a"], "labels": [0]},
        "skipped": [["/photos/b.png", "empty file"]], "facts": {}}"""
    tensors = {
        "features": torch.ones(1, 2),
        "digests": torch.zeros(1, 16, dtype=torch.uint8),
        "index": torch.tensor(list(index), dtype=torch.uint8),
    }
    info = {"backbone": "/runs/encoder", "fingerprint": "f", "details": {}}
    storage.write_tensors(tmp_path / "f.safetensors", "feature file", tensors, info)
    read = ctx_core.read_dataset(tmp_path / "f.safetensors")
    assert (read.images[0].path, read.skipped[0].path) == ("/photos/a.png", "/photos/b.png")
    assert read.backbone == "/runs/encoder"
