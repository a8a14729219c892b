import shutil
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.stats import sem

import ctx_core
from ctx_core import CtxError, Protocol
from ctx_core.classifiers.svm import SVM
from ctx_core.datasets import Problem
from ctx_core.episodes import problem_episodes
from ctx_core.evaluation import Row, accuracy
from ctx_core.evaluation.rows import mean_of_splits

QUICK = {"backbone": "pixels", "steps": 2, "episodes": 50, "validations": 0}
FEW = Protocol(episodes=30)


def test_the_problem_is_the_unit_of_the_interval():
    episodes = problem_episodes([Problem(str(i), list(range(6)), list(range(6, 12))) for i in range(9)], True)
    scores = torch.randn(9 * 36, 2, generator=torch.Generator())
    each = ((scores.numpy() > 0) == [True, False]).reshape(9, -1).mean(1)
    assert accuracy(scores, episodes) == pytest.approx((100 * each.mean(), 196 * sem(each)))


def test_the_mean_of_splits_is_unweighted():
    mean = mean_of_splits([Row("c", "n", "a", 60, 3, 10, (6, 6), 0), Row("c", "n", "b", 80, 4, 990, (6, 6), 0)])
    assert (mean.split, mean.accuracy, mean.ci95, mean.episodes) == ("mean", 70, 2.5, 1000)


def test_random_labels_score_chance(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "f.npz", features=rng.normal(size=(4000, 32)), labels=rng.integers(0, 8, 4000))
    for row in ctx_core.evaluate(tmp_path / "f.npz", ["svm", "knn"], ["support", "train"]).rows:
        assert abs(row.accuracy - 50) < 2 * row.ci95


def test_a_classifiers_nan_is_an_error(photos):
    with pytest.raises(CtxError, match="NaN"):
        ctx_core.evaluate(photos, [lambda support, labels, query: query.sum(2) * torch.nan], backbone="pixels")


def test_with_a_run_every_row_avoids_its_training_images_even_in_a_copy(photos, tmp_path):
    report = ctx_core.train("svm_mimic", photos, out=tmp_path / "run", **QUICK)
    copy = shutil.copytree(photos, tmp_path / "copy")
    embedded, used = ctx_core.embed(copy, "pixels"), ctx_core.Run.open(tmp_path / "run").used()
    forbidden = embedded.features[[digest in used for digest in embedded.digests]]

    def spy(support, labels, query):
        assert torch.cdist(torch.cat([support, query], 1).flatten(0, 1).cpu(), forbidden).min() > 0.1
        return query.sum(2)

    evaluation = ctx_core.evaluate(copy, [spy, "svm", tmp_path / "run"], ["none"], protocol=Protocol(episodes=50))
    trained = {(r["classifier"], r["norm"], r["split"]): r["accuracy"] for r in report.summary["rows"]}
    assert len(forbidden) == 4 * 17
    for split in ("seen", "unseen"):
        assert evaluation.accuracy("svm", "none", split).value == trained["svm", "none", split]
        assert evaluation.accuracy(str(tmp_path / "run"), split=split).value == trained["svm_mimic", "support", split]


def test_runs_from_several_seeds_get_a_mean_and_a_spread(photos, tmp_path):
    runs = [tmp_path / f"seed-{seed}" for seed in range(2)]
    for seed, run in enumerate(runs):
        ctx_core.train("svm_mimic", photos, out=run, seed=seed, anchored=False, depth=1, **QUICK)
    *each, mean = (r for r in ctx_core.evaluate(photos, runs, protocol=Protocol(episodes=50)).rows if r.split == "mean")
    values = [row.accuracy for row in each]
    assert (mean.accuracy, mean.spread) == pytest.approx((np.mean(values), np.std(values, ddof=1))) and mean.spread > 0


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_accuracies(photos):
    names = ["svm", "knn", "prototype", "auto"]
    cpu, gpu = (
        ctx_core.evaluate(photos, names, ["support", "train"], backbone="pixels", device=device, precision="fp32").rows
        for device in ("cpu", "cuda")
    )
    assert [row.accuracy for row in gpu] == pytest.approx([row.accuracy for row in cpu], abs=0.2)


def test_accuracy_by_name(photos):
    evaluation = ctx_core.evaluate(photos, ["auto", "svm"], ["l2", "support"], backbone="pixels", protocol=FEW)
    means = {(row.classifier, row.norm): row.estimate for row in evaluation.rows if row.split == "mean"}
    assert evaluation.accuracy("auto") == means["auto", "own"] and evaluation.accuracy("svm") == means["svm", "support"]
    for arguments, kind in [(["smv"], "classifier"), (["svm", "none"], "norm"), (["svm", "l2", "seen"], "split")]:
        with pytest.raises(CtxError, match=f"Unknown {kind}"):
            evaluation.accuracy(*arguments)


def test_classifiers_with_one_name_get_a_row_each(photos):
    @dataclass
    class Signed:  # unhashable
        sign: int

        def __call__(self, *episode):
            return self.sign * SVM()(*episode)

    choices = [Signed(1), Signed(-1), lambda *e: SVM()(*e), lambda *e: -SVM()(*e), "svm", "svm"]
    evaluation = ctx_core.evaluate(photos, choices, backbone="pixels", protocol=FEW)
    names, right = [row[0] for row in evaluation.report().tables[0].rows], evaluation.accuracy("svm").value
    assert names == ["Signed", "Signed 2", "<lambda>", "<lambda> 2", "svm"]
    assert [evaluation.accuracy(name).value for name in names[:4]] == pytest.approx([right, 100 - right] * 2)


def test_more_episodes_than_fit_in_memory_are_refused():
    assert Protocol(episodes=1_000_000).most_shots == 6
    with pytest.raises(CtxError, match="up to 10,000 episodes"):
        Protocol([(1000, 1000)], episodes=1_000_000)
