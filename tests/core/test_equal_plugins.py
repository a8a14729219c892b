"""What the built-in plugins can do, a third party's can."""

import pytest
import torch

import ctx_core
from ctx_core import BaseClassifier, CtxError, hookimpl, testing
from ctx_core.datasets import ClassFolders
from ctx_core.registry import plugins


class Gaussians(BaseClassifier):
    norm, calibrated = "own", True

    def __call__(self, support, labels, query):
        episodes = zip(support, labels[:, None], query, strict=True)
        return torch.stack([self.score(self.fit(s, sides), s, sides, q)[:, 0] for s, sides, q in episodes])

    def fit(self, support, sides):
        return {"means": torch.stack([torch.stack([support[row == k].mean(0) for k in (0, 1)]) for row in sides])}

    def score(self, state, support, sides, query):
        distances = torch.cdist(query, state["means"].flatten(0, 1)).unflatten(1, (-1, 2))
        return distances[..., 0] - distances[..., 1]

    def names(self, support, sides):
        return [[hint.upper() for hint in self.hints] for _ in sides]


class Limited(ClassFolders):
    settings = {"most": 100, "reverse": False}  # noqa: RUF012

    def recognises(self, path):
        return False

    def read(self, path, options):
        rows = range(options.settings["most"])
        return super().read(path, options).take(rows[::-1] if options.settings["reverse"] else rows)


class Plugin:
    @hookimpl
    def ctx_classifiers(self):
        return {"gaussians": Gaussians}

    @hookimpl
    def ctx_datasets(self):
        return {"limited": Limited}


@pytest.fixture(autouse=True)
def registered():
    plugins().add("third party", Plugin())
    yield
    plugins.cache_clear()


def test_a_classifier_keeps_state_takes_hints_and_calibrates_itself(photos, tmp_path, monkeypatch):
    testing.check_classifier(Gaussians())
    ctx_core.learn(
        photos / "rings",
        photos / "dots",
        backbone="pixels",
        classifier="gaussians",
        hints="hoop",
        out=tmp_path / "c.ctx",
    )
    monkeypatch.setattr(Gaussians, "fit", None)
    concept, rings, dots = (
        ctx_core.load_concept(tmp_path / "c.ctx"),
        *(ctx_core.embed(photos / name, "pixels").features for name in ("rings", "dots")),
    )
    expected = ((rings - dots.mean(0)).norm(dim=1) - (rings - rings.mean(0)).norm(dim=1)).sigmoid()
    torch.testing.assert_close(concept(rings)[:, 1], expected)
    assert concept.names == ["HOOP"]


def test_the_check_finds_a_state_that_disagrees():
    class Forgetful(Gaussians):
        def __call__(self, support, labels, query):
            return -super().__call__(support, labels, query)

    with pytest.raises(AssertionError, match="must agree"):
        testing.check_classifier(Forgetful())


def test_a_reader_has_options_of_its_own(ctx, photos):
    command = ["embed", photos, "--backbone", "pixels", "--dataset", "limited"]
    assert ctx.json(*command)["images"] == 100
    assert ctx.json(*command, "--dataset-option", "most=30", "--dataset-option", "reverse=True")["images"] == 30
    assert "Did you mean most" in ctx.error(*command, "--dataset-option", "mots=3")
    assert "like 100, not many" in ctx.error(*command, "--dataset-option", "most=many")


@pytest.mark.parametrize("trainer", ["eszsl", "contrastive"])
def test_every_run_can_be_evaluated(trainer, photos, tmp_path):
    settings = {"steps": 1, "batch_size": 1, "test_problems": 1} if trainer == "contrastive" else {}
    ctx_core.train(trainer, out=tmp_path / "run", **settings)
    evaluation = ctx_core.evaluate(photos, tmp_path / "run", protocol=ctx_core.Protocol(episodes=60))
    assert evaluation.accuracy(tmp_path / "run").value > 60


def test_the_check_finds_a_trainer_that_saves_nothing(photos):
    class Idle(ctx_core.Trainer):
        settings = ctx_core.LoopSettings

        def train(self, job):
            return ctx_core.Report({})

        def load(self, run, runtime):
            return ctx_core.Model(None)

    testing.check_trainer(plugins().create("trainer", "svm_mimic"), photos, "pixels", steps=1, episodes=4)
    with pytest.raises(AssertionError, match="save_model"):
        testing.check_trainer(Idle(), photos, "pixels")


def test_errors_name_arguments_in_python_and_flags_in_a_command(ctx, photos):
    with pytest.raises(CtxError, match=r"^`episodes` must"):
        ctx_core.Protocol(episodes=0)
    assert "Error: --episodes must" in ctx.error("eval", photos, "--episodes", 0)
