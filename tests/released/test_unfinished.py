"""A run that commit aac99c8 left unfinished resumes, and ends as it would have then."""

import pkgutil
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import ctx_core
from ctx_core.registry import plugins

HERE = Path(__file__).parent


@pytest.fixture
def unfinished(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.chdir(shutil.copytree(HERE / "unfinished", tmp_path / "unfinished"))
    plugins().add("tiny", pkgutil.resolve_name("tiny"))
    yield
    plugins.cache_clear()


@pytest.mark.parametrize("name", ["frozen", "joint", "muon", "pmf"])
def test_resuming(unfinished, name):
    ctx_core.train(out=name, resume=True, device="cpu", precision="fp32")
    resumed, whole = load_file(f"{name}/model.safetensors"), load_file(f"{name}.safetensors")
    torch.testing.assert_close(resumed, whole, atol=1e-4, rtol=0)


def test_a_random_start_of_format_1_starts_over(tmp_path):
    settings = {"preset": "paper", "steps": 2, "learning_rate": 0.01, "device": "cpu"}
    whole = ctx_core.train("vse", out=tmp_path / "whole", **settings)
    (tmp_path / "old").mkdir()
    shutil.copy(tmp_path / "whole" / "run.json", tmp_path / "old")
    shapes = {"image_projection": (256, 256), "word_projection": (16, 256), "learned_vectors": (49, 256)}
    with ctx_core.Run.open(tmp_path / "old") as run:
        run.save_checkpoint(
            {f"model.{name}": torch.zeros(shape) for name, shape in shapes.items()}, {"step": 1, "plain": {}}
        )
    assert (
        ctx_core.train(out=tmp_path / "old", resume=True, device="cpu").summary["classes"] == whole.summary["classes"]
    )
