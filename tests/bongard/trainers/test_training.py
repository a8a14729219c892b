import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from ctx_backbones.pixels import Pixels
from ctx_bongard.models.resnet12 import ResNet12
from ctx_bongard.trainers import methods
from ctx_bongard.trainers.authors import authors_encoder
from ctx_bongard.trainers.sources import generated
from ctx_core import embed, read_dataset
from ctx_core.resolve.models import Run, load_backbone, load_run
from ctx_core.training.api import train
from ctx_core.training.trained import TrainedBackbone

TINY = {"steps": 4, "batch_size": 2, "test_problems": 2, "validations": 1, "workers": 0, "device": "cpu"}
TINY_FLAGS = ("--steps", 2, "--batch-size", 1, "--validations", 1, "--workers", 0)


def mean_accuracy(summary, classifier, norm="support"):
    rows = {(row["classifier"], row["norm"], row["split"]): row["accuracy"] for row in summary["rows"]}
    return rows[classifier, norm, "mean"]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "first"
    return out, train("svm_mimic", out=out, **TINY).summary


def test_the_first_run_reports_the_four_test_splits(first_run):
    rows = first_run[1]["rows"]
    assert {row["split"] for row in rows} == {"test_ff", "test_bd", "test_hd_comb", "test_hd_novel", "mean"}
    assert {row["classifier"] for row in rows} == {"knn", "prototype", "svm", "svm_mimic"}


def test_a_run_scores_the_files_of_its_test_problems_as_it_scored_them_in_memory(first_run, ctx):
    run, summary = first_run
    ctx("generate", "logo", "--problems", 2, "--size", 256, "--seed", generated.TEST_SEED)
    rows = ctx.json("eval", "logo", "--classifier", run, "--classifier", "svm", "--backbone", run)
    assert mean_accuracy(rows, "svm") == mean_accuracy(summary, "svm")
    assert mean_accuracy(rows, str(run)) == mean_accuracy(summary, "svm_mimic")


def test_workers_and_resuming_change_no_weight(first_run, tmp_path, monkeypatch):
    train("svm_mimic", out=tmp_path / "workers", **TINY | {"workers": 1})
    batch = generated.GeneratedSource.batch

    def interrupted(self, step):
        if step == 2:
            raise KeyboardInterrupt
        return batch(self, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(generated.GeneratedSource, "batch", interrupted)
        train("svm_mimic", out=tmp_path / "resumed", checkpoint_seconds=0, **TINY)
    train(out=tmp_path / "resumed", resume=True, device="cpu")
    for run in ("workers", "resumed"):
        torch.testing.assert_close(*(load_file(path / "model.safetensors") for path in (tmp_path / run, first_run[0])))


def test_the_mimic_does_not_change_the_encoder(first_run, tmp_path):
    train("contrastive", out=tmp_path / "alone", **TINY | {"losses": "paper"})
    train("prototype_mimic", out=tmp_path / "joint", **TINY | {"losses": "paper"})
    alone, together = (load_run(tmp_path / name).backbone.fingerprint() for name in ("alone", "joint"))
    assert alone == together != load_backbone(first_run[0]).fingerprint()


def test_a_trained_encoder_stays_frozen_under_a_new_mimic(first_run, tmp_path):
    train("set_to_set", backbone=first_run[0], out=tmp_path / "second", **TINY)
    assert load_run(tmp_path / "second").backbone.name == str(first_run[0])


def test_training_learns_to_tell_shapes_apart(tmp_path):
    def accuracy(name, **settings):
        rows = train("contrastive", out=tmp_path / name, **TINY | {"test_problems": 100} | settings).summary["rows"]
        return next(
            r["accuracy"] for r in rows if (r["classifier"], r["norm"], r["split"]) == ("svm", "support", "mean")
        )

    assert accuracy("trained", steps=60, batch_size=3) > accuracy("untrained", steps=1, learning_rate=0) + 5


def test_bongard_logo_files_train_an_encoder_and_a_broken_file_is_skipped(ctx):
    ctx("generate", "logo", "--problems", 3, "--size", 64)
    broken = next(Path("logo").rglob("ff_*/1/0.png"))
    broken.write_bytes(b"")
    summary = ctx.json("train", "--plugin", "svm_mimic", "logo", "--preset", "narrow", "--out", "run", *TINY_FLAGS)
    assert [Path(entry["path"]) for entry in summary["skipped"]] == [broken.absolute()]
    assert load_backbone("run").base.name == "resnet12-narrow"


def test_bongard_logo_from_memory_trains_an_encoder_too(ctx):
    ctx("generate", "logo", "--problems", 3, "--size", 64)
    train("svm_mimic", read_dataset("logo"), out="run", **TINY)
    assert load_backbone("run").base.name == "figures-light"


def test_muon_trains_a_mimic_on_stored_features(photos, tmp_path):
    features, brief = embed(photos, "pixels"), TINY | {"episodes": 10, "scenes": 0.5, "losses": "ours"}
    for optimizer in ("adamw", "muon"):
        train("svm_mimic", features, out=tmp_path / optimizer, optimizer=optimizer, **brief)
    adamw, muon = (load_file(tmp_path / name / "model.safetensors") for name in ("adamw", "muon"))
    assert not torch.allclose(adamw["mimic.narrow.weight"], muon["mimic.narrow.weight"], atol=1e-4)


def test_live_features_take_stored_views_as_fresh_ones(tmp_path):
    for augment in ("stored", "fresh"):
        train("contrastive", out=tmp_path / augment, augment=augment, **TINY | {"steps": 1})
    assert load_backbone(tmp_path / "stored").fingerprint() == load_backbone(tmp_path / "fresh").fingerprint()


def test_the_papers_recipe_for_drawings():
    trainer = methods.MimicTrainer("svm")
    recipe = trainer.settings(**trainer.preset("paper", None, None))
    assert (recipe.steps, recipe.batch_size, recipe.learning_rate, recipe.weight_decay) == (500_000, 2, 5e-5, 1e-4)
    assert (recipe.losses, recipe.optimizer, recipe.augment, recipe.scenes) == ("paper", "adamw", "fresh", 0)
    assert (recipe.depth, recipe.heads, recipe.dropout, recipe.noise) == (6, 8, True, False)


class Projected(Pixels):
    """A stand-in for a pretrained encoder, with too few channels to tell the classes apart until it is tuned."""

    def module(self):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return nn.Sequential(nn.Flatten(), nn.Linear(768, 4), nn.BatchNorm1d(4))


def test_pmf_improves_prototypes_and_its_run_serves_a_mimic(ctx, photos, monkeypatch):
    backbone = Projected()
    backbone.name = "projected"
    monkeypatch.setattr(methods, "load_backbone", lambda name: backbone)
    monkeypatch.setattr("ctx_core.training.trained.load_backbone", lambda name: backbone)

    def tuned(out, rate):
        flags = ("--steps", 80, "--learning-rate", rate, "--episodes", 200, "--workers", 0, "--validations", 1)
        summary = ctx.json("train", "--plugin", "pmf", photos, "--out", out, *flags)
        return next(r["accuracy"] for r in summary["rows"] if (r["classifier"], r["split"]) == ("prototype", "seen"))

    assert tuned("tuned", 0.003) > tuned("frozen", 0) + 5
    assert load_backbone("tuned").module()[2].running_mean.tolist() == [0] * 4
    summary = ctx.json("train", "--plugin", "svm_mimic", photos, "--backbone", "tuned", "--steps", 2, "--episodes", 20)
    assert {row["split"] for row in summary["rows"]} == {"seen", "unseen", "mean"}


def test_a_run_can_be_moved_and_an_authors_encoder_can_be_stored(first_run, tmp_path):
    moved = shutil.copytree(first_run[0], tmp_path / "moved")
    assert load_backbone(moved).fingerprint() == load_backbone(first_run[0]).fingerprint()
    theirs = ResNet12().state_dict()
    tensors, info = authors_encoder(theirs)
    torch.testing.assert_close(
        TrainedBackbone.stored_in(Run(tmp_path, {}), tensors, info["encoder"]).module().state_dict(), theirs
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pmf", "Give it DATA"),
        ("pmf PHOTOS --backbone resnet12", "--plugin contrastive"),
        ("pmf PHOTOS --backbone pixels", "no weights"),
        ("svm_mimic --hierarchy parents.csv", "--hierarchy"),
        ("svm_mimic PHOTOS --backbone pixels --shapes tables", "--shapes"),
        ("pmf PHOTOS --losses ours", "--losses"),
        ("contrastive PHOTOS --shapes tables", "--shapes"),
        ("contrastive --preset wide", "--preset"),
    ],
)
def test_mistakes_are_named(ctx, photos, arguments, message):
    words = [photos if word == "PHOTOS" else word for word in arguments.split()]
    assert message in ctx.error("train", "--plugin", *words)
    assert not Path("runs").exists()
