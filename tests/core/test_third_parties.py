"""What the core does for plugins that say nothing about it."""

import shutil
from dataclasses import dataclass

import pytest
import torch

import ctx_core
from ctx_core import CtxError, Model, Protocol, Reader, Report, Run, Trainer
from ctx_core.features.embed import with_features
from ctx_core.hooks import hookimpl
from ctx_core.registry import plugins

FEW = Protocol(episodes=20)


@dataclass
class Settings:
    names_used: int = 0
    stop: bool = False


class Silent(Trainer[Settings]):
    settings = Settings

    def train(self, job):
        data = with_features(job.dataset(), job.backbone, job.runtime)
        job.run.save_checkpoint({}, {})
        if job.settings.stop and not job.run.resuming:
            raise KeyboardInterrupt
        job.run.save_model({}, {"backbone": data.backbone, "fingerprint": data.fingerprint})
        if job.settings.names_used:
            job.run.record_used(data.digests[: job.settings.names_used])
        return Report({"images": len(data.images)})

    def load(self, run, runtime):
        info = run.read_model()[1]
        return Model(run.frozen_backbone(info["backbone"], info["fingerprint"]), spy)


class Raising(Reader):
    def recognises(self, path):
        raise RuntimeError("no such driver")

    def read(self, path, options):
        raise NotImplementedError


def spy(support, labels, query):
    spy.rows += support.flatten(0, 1).cpu()
    return query.sum(2)


@pytest.fixture(autouse=True)
def third_party():
    class Plugin:
        @hookimpl
        def ctx_trainers(self):
            return {"silent": Silent}

        @hookimpl
        def ctx_datasets(self):
            return {"raising": Raising}

    spy.rows = []
    plugins().add("third", Plugin())
    yield
    plugins.cache_clear()


def train(data, out, **settings):
    return ctx_core.train("silent", data, backbone="pixels", out=out, **settings).summary


def test_a_reader_that_raises_hides_no_other(photos, caplog):
    assert len(ctx_core.read_dataset(photos).images) == 144 and "raising failed" in caplog.text


@pytest.mark.parametrize("kind", ["images", "features", "unrecorded"])
def test_a_silent_trainer_has_used_everything(photos, tmp_path, kind):
    ctx_core.embed(photos, "pixels", out=tmp_path / "f.safetensors")
    train(tmp_path / "f.safetensors" if kind == "features" else photos, tmp_path / "run")
    if kind == "unrecorded":
        (tmp_path / "run" / "used.safetensors").unlink()
    with pytest.raises(CtxError, match="training used 144 of these 144"):
        ctx_core.evaluate(photos, [tmp_path / "run"])


def test_a_silent_trainer_never_sees_the_test_split(photos, tmp_path):
    for image in photos.glob("*/*.png"):
        folder = tmp_path / "data" / ("train" if int(image.stem) < 14 else "test") / image.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
    assert train(tmp_path / "data", tmp_path / "run")["images"] == len(Run.open(tmp_path / "run").used()) == 6 * 14
    assert ctx_core.evaluate(tmp_path / "data", [tmp_path / "run"], protocol=FEW).rows[0].split == "seen"


def test_a_trainer_may_name_fewer_images_late_and_after_resuming(photos, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(photos, tmp_path / "run", names_used=5, stop=True)
    ctx_core.train(out=tmp_path / "run", resume=True)
    assert Run.open(tmp_path / "run").used() == set(ctx_core.embed(photos, "pixels").digests[:5])


def test_problems_that_were_trained_on_are_no_test(photos, tmp_path):
    for number, image in enumerate(sorted(photos.glob("dots/*.png"))):
        (folder := tmp_path / "classic" / f"p{number // 12}").mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder / f"{number % 12}.png")
    train(tmp_path / "classic", tmp_path / "run")
    with pytest.raises(CtxError, match="training used 24 of these 24"):
        ctx_core.evaluate(tmp_path / "classic", [tmp_path / "run"])


def test_a_runs_classifier_gets_raw_features_unless_asked(ctx, photos, tmp_path):
    train(photos, tmp_path / "run", names_used=1)
    features = ctx_core.embed(photos, "pixels").features

    def raw(*command):
        spy.rows = []
        ctx.json(*command, "--classifier", "run")
        return all((features == row).all(1).any() for row in torch.stack(spy.rows)[:20])

    assert raw("eval", photos, "--episodes", 5)
    assert raw("learn", "--pos", photos / "dots", "--neg", photos / "rings", "--out", "dots.ctx")
    assert not raw("eval", photos, "--episodes", 5, "--norm", "support")
