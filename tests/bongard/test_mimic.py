import os
from collections import Counter

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.svm import SVC

import ctx_bongard
import ctx_core
from ctx_bongard.models.mimic import Architecture, Mimic, MimicClassifier
from ctx_bongard.models.whitening import Whitening
from ctx_bongard.trainers.teacher import mimic_loss, student_labels
from ctx_core import CtxError, Runtime, testing
from ctx_core.episodes import side_labels

CPU = Runtime.choose("cpu", "fp32")


@pytest.mark.parametrize(
    ("kind", "anchored"),
    [("svm", False), ("svm", True), ("prototype", False), ("prototype", True), ("set_to_set", False)],
)
def test_mimics_conform(kind, anchored):
    torch.manual_seed(0)
    mimic = Mimic(Architecture(kind, 24, 2, 2, 8, anchored)).eval()
    torch.nn.init.normal_(mimic.head[1].weight)
    testing.check_classifier(MimicClassifier(mimic, CPU))


def test_dropout_and_noise_follow_the_paper():
    torch.manual_seed(0)
    draws = torch.stack([student_labels(2, 6, True, True, "cpu") for _ in range(2000)])
    kept = (draws >= 0).sum(-1)
    swapped = (draws == torch.tensor([[0], [1]])).sum(-1)
    assert (kept == kept[:, :1, :1]).all() and (swapped == swapped[:, :1, :1]).all() and swapped.max() == 1
    counts = Counter(kept[:, 0, 0].tolist())
    assert sorted(counts) == [2, 3, 4, 5, 6] and min(counts.values()) > 340
    assert swapped[kept == 2].sum() == 0 and swapped[kept > 2].float().mean() == pytest.approx(0.25, abs=0.03)
    assert all(
        torch.equal(student_labels(1, 6, False, False, "cpu").flatten(1), side_labels(1, 6, 6)) for _ in range(30)
    )


def test_the_teacher_sees_everything_through_the_students_statistics():
    torch.manual_seed(0)
    mimic, features = Mimic(Architecture("svm", 20, 1, 2, 8)), torch.randn(1, 2, 7, 20, requires_grad=True)
    labels = torch.tensor([[[0, 1, 1, -1, -1, -1], [1, 0, 0, -1, -1, -1]]])
    raw = features.detach().double()[0]
    seen = raw[:, :3].flatten(0, 1)
    z = (raw - seen.mean(0)) / (seen.std(0) + 1e-4)
    teacher = SVC(kernel="linear", tol=1e-6).fit(z.flatten(0, 1), [1] * 7 + [0] * 7)
    student = mimic(z[None, :, :3].flatten(1, 2).float(), labels[..., :3].flatten(1)).flatten()
    expected = 1 - torch.cosine_similarity(student, torch.tensor(np.append(teacher.coef_, teacher.intercept_)), dim=0)
    loss = mimic_loss(mimic, features, labels, CPU)
    loss.backward()
    assert loss.item() == pytest.approx(expected.item(), abs=1e-3) and features.grad is None


def test_whitening_damps_a_nuisance_that_all_concepts_share():
    torch.manual_seed(0)
    centres, nuisance = torch.randn(8, 64).repeat_interleave(50, 0), torch.randn(64)
    features = centres + 3 * torch.randn(400, 1) * nuisance + torch.randn(400, 64)
    whitening = Whitening(64)

    def separation():
        white = whitening(features[200:]).view(4, 50, 64)  # concepts that it was not fitted on
        return white.mean(1).var(0).sum() / white.var(1).mean(0).sum()

    before = separation()
    whitening.fit(features, torch.arange(200).view(4, 50).tolist())
    assert separation() > 2 * before


@pytest.mark.parametrize("plugin", ["svm_mimic", "prototype_mimic", "set_to_set"])
def test_the_papers_architecture_learns(plugin, tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 4
    np.savez(tmp_path / "f.npz", features=rng.normal(size=(4, 16))[labels] + rng.normal(size=(200, 16)), labels=labels)
    settings = {"anchored": False, "depth": 1, "steps": 150, "learning_rate": 0.01, "episodes": 200, "validations": 1}
    report = ctx_core.train(plugin, tmp_path / "f.npz", out=tmp_path / "run", **settings)
    assert report.summary["rows"][-1]["accuracy"] > 85


@pytest.mark.parametrize("name", ["svm_mimic", "prototype_mimic"])
def test_the_authors_scores_and_losses(name, shared_data, ctx):
    expected = safetensors.torch.load_file(shared_data / "authors" / "expected.safetensors")
    support, labels, query = (expected[key] for key in ("support", "support_labels", "query"))
    ctx.json("import", shared_data / "authors" / f"{name}.pt", "--out", "run")
    classifier = ctx_core.load_run("run").classifier
    torch.testing.assert_close(classifier(support, labels, query), expected[f"{name}_scores"], atol=1e-5, rtol=0)

    sides = support.gather(1, labels.argsort(descending=True)[..., None].expand_as(support)).view(8, 2, 6, 16)
    features = torch.cat([sides, query[:, :, None]], 2)
    loss = mimic_loss(classifier.mimic.cpu(), features, side_labels(8, 6, 6).view(8, 2, 6), CPU)
    assert loss.item() == pytest.approx(expected[f"{name}_loss"].item(), abs=1e-4)


def test_importing_runs_no_pickle(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Code()}, tmp_path / "checkpoint.pt")
    with pytest.raises(CtxError, match="Nothing in it was run"):
        ctx_bongard.import_checkpoint(tmp_path / "checkpoint.pt", tmp_path / "run")
    assert os.listdir(tmp_path) == ["checkpoint.pt"]
