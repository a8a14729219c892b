import json
import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ctx_core
from ctx_bongard.trainers.task import EpisodeTask
from ctx_core import CtxError, Run, Runtime, storage
from ctx_core.training import loop
from ctx_core.training.schedule import one_cycle

QUICK = {"backbone": "pixels", "steps": 8, "episodes": 20, "validations": 2, "batch_size": 4}


def weights(run):
    return Run.open(run).read_model()[0]


def interrupted(photos, out, monkeypatch, **settings):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(EpisodeTask, "validate", lambda self: (_ for _ in ()).throw(KeyboardInterrupt))
        ctx_core.train("svm_mimic", photos, out=out, checkpoint_seconds=0, **QUICK | settings)
    return out


@pytest.fixture(scope="module")
def finished(photos, tmp_path_factory):
    ctx_core.train("svm_mimic", photos, out=(out := tmp_path_factory.mktemp("finished")), **QUICK)
    return out


def test_the_schedule_is_torchs_linear_one_cycle():
    optimizer = torch.optim.SGD([torch.zeros(1)])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1, 200, pct_start=0.05, anneal_strategy="linear")
    for step in range(199):
        assert one_cycle(step, 200) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
    assert one_cycle(199, 200) == pytest.approx(1 / 250_000) and one_cycle(0, 1) == 1


def test_a_run_has_logs_and_no_checkpoint_left(finished):
    logs = EventAccumulator(str(finished / "logs")).Reload()
    assert [event.step for event in logs.Scalars("validation/accuracy")] == [4, 8] and logs.Scalars("train/loss")
    assert not (finished / "checkpoint.safetensors").exists()


def test_resumed_training_equals_uninterrupted_training(photos, finished, tmp_path, monkeypatch):
    run = interrupted(photos, tmp_path / "run", monkeypatch)
    with pytest.raises(CtxError, match="has not finished"):
        ctx_core.load_run(run)
    with pytest.raises(CtxError, match="`steps` 8, not 9"):
        ctx_core.train(out=run, resume=True, steps=9)
    assert Run.open(run).read_checkpoint()[1]["step"] == 3
    ctx_core.train(out=run, resume=True)
    torch.testing.assert_close(weights(run), weights(finished), rtol=0, atol=0)


def test_resuming_notices_changed_data(photos, tmp_path, monkeypatch):
    copy = shutil.copytree(photos, tmp_path / "copy")
    run = interrupted(copy, tmp_path / "run", monkeypatch)
    shutil.rmtree(copy / "dots")
    shutil.rmtree(copy / "rings")
    with pytest.raises(CtxError, match="data has changed"):
        ctx_core.train(out=run, resume=True)


def test_a_run_being_trained_is_locked(photos, tmp_path, monkeypatch):
    with Run.open(interrupted(photos, tmp_path / "run", monkeypatch)) as run:
        run.claim()
        with pytest.raises(CtxError, match="Another process"):
            ctx_core.train(out=run.path, resume=True)


def test_a_run_is_never_overwritten(photos, finished):
    before = {path: path.read_bytes() for path in finished.glob("*.*")}
    for resume in (False, True):
        with pytest.raises(CtxError, match=r"never overwritten|has finished"):
            ctx_core.train("svm_mimic", photos, out=finished, resume=resume, **QUICK)
    assert before == {path: path.read_bytes() for path in finished.glob("*.*")}


def test_bad_input_leaves_no_run(tmp_path):
    with pytest.raises(CtxError):
        ctx_core.train("svm_mimic", tmp_path / "nothing", out=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


def test_divergence_is_an_error(photos, tmp_path):
    with pytest.raises(CtxError, match="`learning_rate`"):
        ctx_core.train("set_to_set", photos, out=tmp_path / "run", learning_rate=1e30, **QUICK | {"validations": 0})


@pytest.mark.parametrize("augment", ["stored", "fresh"])
def test_views_of_an_unaugmented_backbone_change_nothing(augment, photos, finished, tmp_path):
    ctx_core.train("svm_mimic", photos, out=tmp_path, augment=augment, views=3, **QUICK)
    torch.testing.assert_close(weights(tmp_path), weights(finished), rtol=0, atol=0)


def rewrite_model(run, change):
    tensors, info = storage.read_tensors(run / "model.safetensors", "model")
    change(tensors, info)
    storage.write_tensors(run / "model.safetensors", "model", tensors, info)


def rewrite_recipe(run, **changes):
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-9]), "damaged"),
        (lambda run: (run / "run.json").write_text("{"), "damaged"),
        (lambda run: (run / "run.json").write_text("[" * 100_000), "damaged"),
        (lambda run: rewrite_recipe(run, format=2), "Upgrade ctx"),
        (lambda run: rewrite_recipe(run, trainer="os:system"), "Unknown trainer"),
        (lambda run: rewrite_model(run, lambda t, info: info["mimic"].update(depth=10**9)), "damaged"),
        (lambda run: rewrite_model(run, lambda t, info: info["mimic"].update(channels=8000)), "damaged"),
        (lambda run: rewrite_model(run, lambda tensors, i: tensors.pop("mimic.task")), "damaged"),
        (lambda run: rewrite_model(run, lambda t, info: info.update(fingerprint="other")), "has changed"),
        (lambda run: rewrite_model(run, lambda t, info: info.update(backbone=str(run))), "damaged"),
    ],
)
def test_a_damaged_run_gets_one_message(finished, tmp_path, damage, message):
    damage(run := shutil.copytree(finished, tmp_path / "run"))
    with pytest.raises(CtxError, match=message):
        ctx_core.load_run(run)


@pytest.mark.gpu
@pytest.mark.parametrize("plugin", ["svm_mimic", "prototype_mimic", "set_to_set"])
@pytest.mark.parametrize("anchored", [True, False])
def test_graph_replay_equals_eager_steps(plugin, anchored, photos, tmp_path, monkeypatch):
    settings = QUICK | {"steps": 12, "anchored": anchored, "augment": "stored", "device": "cuda", "precision": "fp32"}
    ctx_core.train(plugin, photos, out=tmp_path / "graph", **settings)  # recording fails on any host synchronization
    monkeypatch.setattr(loop, "GraphedStep", lambda update: update)
    ctx_core.train(plugin, photos, out=tmp_path / "eager", **settings)
    torch.testing.assert_close(weights(tmp_path / "graph"), weights(tmp_path / "eager"), atol=1e-4, rtol=0)


@pytest.mark.gpu
def test_resuming_on_a_gpu(photos, finished, tmp_path, monkeypatch):
    ctx_core.train(out=interrupted(photos, tmp_path / "run", monkeypatch), resume=True)
    assert Runtime.choose().device.type == "cuda"
    torch.testing.assert_close(weights(tmp_path / "run"), weights(finished), atol=1e-4, rtol=0)
