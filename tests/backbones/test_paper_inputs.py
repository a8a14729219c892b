"""torchvision is the oracle for the views of the Bongard paper's program."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import ks_2samp
from torchvision import transforms

from ctx_backbones import views
from ctx_backbones.timm_models import Timm
from ctx_core import load_backbone

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), dtype=np.uint8)).resize((400, 300))


@pytest.mark.parametrize("size", [(400, 300), (100, 900)])
def test_crops_are_distributed_as_torchvisions(size):
    image, rng = Image.new("RGB", size), random.Random(0)
    torch.manual_seed(0)
    theirs = (transforms.RandomResizedCrop.get_params(image, (0.1, 2), (0.8, 1.2)) for _ in range(600))
    theirs = np.array([(left, top, left + width, top + height) for top, left, height, width in theirs])
    ours = np.array([views.paper_box(image, rng) for _ in range(600)])
    assert min(ks_2samp(*edges, method="asymp").pvalue for edges in zip(ours.T, theirs.T, strict=True)) > 0.001


@pytest.mark.parametrize("turns", [-0.2, 0.07])
def test_hue_turns_as_torchvisions(turns):
    assert views.turn_hue(PHOTO, turns) == transforms.functional.adjust_hue(PHOTO, turns)


@pytest.fixture
def offline(monkeypatch, tmp_path):
    (tmp_path / "weights").touch()
    stated = {"input_size": [3, 224, 224], "mean": [0.5] * 3, "std": [0.2] * 3, "crop_pct": 0.9}
    monkeypatch.setattr(Timm, "config", {"architecture": "vit", "model_args": {}, "pretrained_cfg": stated})
    monkeypatch.setattr(Timm, "weights", tmp_path / "weights")


def test_dino_gets_the_authors_preprocessing_and_another_fingerprint(offline):
    plain, paper = load_backbone("dino-b16"), load_backbone("paper:dino-b16")
    expected = transforms.CenterCrop(224)(transforms.Resize(224, transforms.InterpolationMode.BICUBIC)(PHOTO))
    assert np.abs(paper.preprocess(PHOTO).numpy() - np.array(expected).astype(int)).max() <= 1
    assert (paper.preprocessing.mean, paper.preprocessing.std) == ((0.472, 0.453, 0.410), (0.277, 0.268, 0.285))
    assert paper.fingerprint() != plain.fingerprint() and plain.preprocessing.crop_share == 0.9


def test_other_backbones_change_only_their_views(offline):
    plain, paper = load_backbone("dinov2-s"), load_backbone("paper:paper:dinov2-s")
    assert (paper.name, paper.fingerprint()) == ("paper:dinov2-s", plain.fingerprint())
    assert paper.store_key() != plain.store_key()
    first, again, other = (each.augment(PHOTO, random.Random(1)) for each in (paper, paper, plain))
    assert torch.equal(first, again) and first.shape == other.shape and not torch.equal(first, other)
    assert load_backbone("paper:pixels").name == "pixels"
