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
