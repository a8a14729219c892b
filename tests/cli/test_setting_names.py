"""A trainer's setting may have the name of one of `train`'s own flags."""

import dataclasses

import pytest

import ctx_core
from ctx_core import CtxError, Report, Trainer, setting
from ctx_core.registry import plugins


@pytest.fixture
def trainer_with(monkeypatch):
    def install(name):
        class Echo(Trainer):
            settings = dataclasses.make_dataclass("EchoSettings", [(name, float, setting(1.0, "Anything."))])

            def train(self, job):
                return Report({"value": getattr(job.settings, name), "boxes": job.options.crop})

            def load(self, run, runtime):
                raise NotImplementedError

        monkeypatch.setattr(type(plugins()), "create", lambda *_: Echo())

    return install


@pytest.mark.parametrize("name", ["crop", "dataset", "annotations", "report", "force", "settings"])
def test_the_setting_takes_the_flag(ctx, trainer_with, name):
    trainer_with(name)
    found = ctx.json("train", "--plugin", "echo", f"--{name}", 0.5)
    assert (found["value"], found["boxes"]) == (0.5, False)
    assert ctx_core.train("echo", **{name: 0.25}).summary["value"] == 0.25


def test_the_commands_own_flag_gives_way(ctx, trainer_with):
    trainer_with("crop")
    found = ctx.json("train", "--plugin", "echo", "--ctx-crop")
    assert (found["value"], found["boxes"]) == (1.0, True)


@pytest.mark.parametrize("name", ["data", "out", "device", "options", "plugin"])
def test_a_keyword_of_train_is_refused(ctx, trainer_with, name):
    trainer_with(name)
    assert f"setting '{name}'" in ctx.error("train", "--plugin", "echo")
    with pytest.raises(CtxError, match="Rename it in EchoSettings"):
        ctx_core.train("echo")
