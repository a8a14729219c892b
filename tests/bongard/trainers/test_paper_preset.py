"""`preset='paper'` on photos does what the authors' program does."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFile
from torch import nn

import ctx_core
from ctx_backbones.pixels import Pixels
from ctx_bongard.datasets.truncated import with_truncated
from ctx_bongard.trainers import methods
from ctx_core import ImageRef
from ctx_core.datasets import problems_from
from ctx_core.images import load_image

BRIEF = {"preset": "paper", "steps": 2, "batch_size": 1, "episodes": 10, "validations": 0, "workers": 0}


@pytest.fixture
def problems(tmp_path):
    """One training and two test problems, of which one has a truncated JPEG."""
    rng = np.random.default_rng(0)
    for number in range(42):
        Image.fromarray(rng.integers(0, 256, (48, 48, 3), dtype=np.uint8)).save(whole := io.BytesIO(), "JPEG")
        (tmp_path / f"{number}.jpg").write_bytes(whole.getvalue()[: -700 if number == 41 else None])
    sides = [[ImageRef(str(tmp_path / f"{7 * side + i}.jpg")) for i in range(7)] for side in range(6)]
    splits = ["train", "test", "test"]
    return problems_from((split, str(i), *sides[2 * i : 2 * i + 2]) for i, split in enumerate(splits))


def test_a_truncated_jpeg_is_read_as_pillow_would(problems, monkeypatch):
    *whole, cut = with_truncated(problems).images
    ours = np.array(load_image(cut))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert whole == problems.images[:-1] and np.array_equal(ours, Image.open(cut.path))


@pytest.mark.parametrize(("inputs", "tested"), [("paper", 2), ("ours", 1)])
def test_no_problem_is_dropped(problems, tmp_path, inputs, tested):
    settings = BRIEF | {"depth": 1, "heads": 1, "inputs": inputs}
    report = ctx_core.train("svm_mimic", problems, backbone="pixels", out=tmp_path / "run", **settings)
    assert report.summary["rows"][0]["episodes"] == tested


@pytest.mark.parametrize("plugin", ["pmf", "svm_mimic"])
@pytest.mark.parametrize(("named", "wanted"), [(None, "paper:clip-rn50"), ("dino-b16", "paper:dino-b16")])
def test_the_backbone_is_the_papers(problems, tmp_path, plugin, named, wanted, monkeypatch):
    def stop(self, job):
        raise LookupError(self.backbone(job).name)

    monkeypatch.setattr(methods.EpisodeTrainer, "train", stop)
    with pytest.raises(LookupError, match=f"^{wanted}$"):
        ctx_core.train(plugin, problems, backbone=named, out=tmp_path / "run", **BRIEF)


class WithBatchNorm(Pixels):
    def module(self):
        return nn.Sequential(super().module(), nn.BatchNorm1d(768))


@pytest.mark.parametrize(("settings", "updates"), [({}, 2), ({"batch_norm": "frozen"}, 0)])
def test_pmf_runs_batch_norm_in_training_mode(problems, tmp_path, settings, updates):
    ctx_core.train("pmf", problems, backbone=WithBatchNorm(), out=tmp_path / "run", **BRIEF | settings)
    assert ctx_core.load_backbone(tmp_path / "run").module()[1].num_batches_tracked == updates
