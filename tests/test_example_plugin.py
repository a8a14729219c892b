"""Installs the example package as its users would, and uses each of its plugins through the CLI."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ctx_core import load_backbone, testing
from ctx_core.registry import plugins


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).parents[1] / "examples" / "ctx-example-plugin", folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([*pip, source], check=True, capture_output=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        plugins.cache_clear()
        yield
    plugins.cache_clear()


@pytest.fixture
def flat(photos, tmp_path):
    (tmp_path / "flat").mkdir()
    for image in photos.glob("*/*.png"):
        shutil.copy(image, tmp_path / "flat" / f"{image.parent.name}__{image.name}")
    return tmp_path / "flat"


def test_it_is_listed(ctx):
    listed = ctx.json("plugins")
    assert not listed.pop("broken")
    assert all(any(entry["provider"] == "ctx_example" for entry in entries) for entries in listed.values())


def test_it_conforms(flat, tmp_path_factory):
    testing.check_backbone(load_backbone("edges"))
    testing.check_classifier(plugins().create("classifier", "nearest", None))
    testing.check_trainer(plugins().create("trainer", "probe"), flat, "edges", steps=5)
    testing.check_reader(plugins().create("dataset", "prefixed"), flat, tmp_path_factory.mktemp("empty"))


def test_dataset_backbone_and_classifier(ctx, flat):
    result = ctx.json("eval", flat, "--backbone", "edges", "--classifier", "nearest", "--episodes", 100)
    assert result["dataset"] == "prefixed" and result["rows"][-1]["accuracy"] > 80


def test_trainer(ctx, flat, photos):
    assert "--smoothing" in ctx("train", "--plugin", "probe", "--help").out
    flags = ["--backbone", "edges", "--steps", 150, "--learning-rate", 0.1, "--smoothing", 0]
    assert ctx.json("train", "--plugin", "probe", flat, *flags, "--out", "probe")["accuracy"] > 90
    labels = [entry["label"] for entry in ctx.json("predict", "probe", photos / "dots")["predictions"]]
    assert labels.count("dots") >= 22
    assert ctx.json("eval", flat, "--classifier", "probe", "--shots", 1, "--episodes", 100)["rows"][-1]["accuracy"] > 70


def test_rule(ctx):
    code, out, _ = ctx("train", "--plugin", "csnl", "--rule", "some_class", "--steps", 10)
    assert code == 0 and "some_class" in out
