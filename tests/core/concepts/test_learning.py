import random
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import ctx_core
from ctx_core import ConceptClassifier, CtxError
from ctx_core.concepts import held_out, one_vs_rest
from ctx_core.concepts.calibration import fit_platt_scaling


def files(photos, name, start=0, stop=8):
    return sorted((photos / name).iterdir())[start:stop]


def learn(pos, neg, **options):
    return ctx_core.learn(pos, neg, backbone="pixels", **options)


@pytest.mark.parametrize("classifier", ["auto", "svm", "prototype", "knn"])
def test_learns_and_finds_new_images(photos, classifier):
    concept = learn(files(photos, "rings"), files(photos, "crosses"), classifier=classifier)
    assert concept.reliable and concept.assessment.low < concept.held_out_accuracy == 100
    assert concept.review.suspects == [] and concept.names == []
    ranking = list(ctx_core.predict(concept, files(photos, "crosses", 8, 24), files(photos, "rings", 8, 24)))
    assert [("rings" in each.path, each.label) for each in ranking] == [(True, "positive")] * 16 + [
        (False, "negative")
    ] * 16


def test_halves_of_one_class_are_unreliable_and_accuse_nobody(photos):
    rng, reliable = random.Random(0), 0
    for _ in range(20):
        shuffled = rng.sample(files(photos, "dots", 0, 24), 10)
        concept = learn(shuffled[:5], shuffled[5:])
        reliable += concept.reliable
        assert concept.reliable or not concept.review.suspects
    assert reliable <= 1


def test_points_at_the_mislabelled_example(photos):
    wrong = photos / "crosses/23.png"
    concept = learn([*files(photos, "rings", 0, 12), wrong], files(photos, "crosses", 0, 12))
    assert [suspect[:3] for suspect in concept.review.suspects] == [(str(wrong), "positive", "negative")]


def test_one_example_a_side_works_and_claims_nothing(photos):
    for classifier in ("auto", "svm"):
        concept = learn(photos / "rings/00.png", photos / "crosses/00.png", classifier=classifier)
        assert concept.held_out_accuracy is None and not concept.reliable
        found = {each.path: each.match for each in ctx_core.predict(concept, photos / "rings", photos / "crosses")}
        assert found[str(photos / "rings/00.png")] and not found[str(photos / "crosses/00.png")]
        assert classifier == "svm" or sum(match == ("rings" in path) for path, match in found.items()) >= 44


def test_copies_count_once_and_images_on_both_sides_are_left_out(photos, tmp_path):
    pos, neg, torn = files(photos, "rings"), files(photos, "crosses"), photos / "dots/00.png"
    copy, other = shutil.copy(pos[0], tmp_path / "copy.png"), shutil.copy(torn, tmp_path / "other.png")
    messy, clean = learn([copy, torn, *pos[::-1]], [*neg, other]), learn(pos, neg)
    assert any({str(copy), str(pos[0])} <= set(group) for group in messy.review.duplicates)
    assert messy.review.both_sides == [[str(other), str(torn)]]
    assert list(ctx_core.predict(messy, photos)) == list(ctx_core.predict(clean, photos))


def test_near_copies_cannot_vouch_for_each_other(tmp_path):
    rng, sides = np.random.default_rng(0), ([], [])
    for picture in range(12):
        pixels = rng.integers(0, 250, (16, 16, 3), dtype=np.uint8)
        for copy in range(3):
            sides[picture % 2].append(tmp_path / f"{picture}-{copy}.png")
            Image.fromarray(pixels + copy).save(sides[picture % 2][-1])
    concept = learn(*sides)
    assert not concept.reliable and [len(group) for group in concept.review.duplicates] == [3] * 12


def test_several_classes(photos):
    classes = {folder.name: files(photos, folder.name, 0, 6) for folder in photos.iterdir()}
    concept = ctx_core.learn(classes=classes, backbone="pixels")
    ranking = ctx_core.predict(concept, photos)
    assert concept.reliable and sum(f"/{each.label}/" in each.path for each in ranking) >= 0.95 * len(ranking)


def test_a_head_among_many_classes_sees_some_of_every_other(monkeypatch):
    monkeypatch.setattr(one_vs_rest, "ENOUGH_OTHERS", 6)
    labels = torch.arange(4).repeat(5)
    sides = one_vs_rest.sides_of(labels, binary=False)
    assert torch.equal(sides == 1, labels == torch.arange(4)[:, None])
    assert labels[sides[0] == 0].bincount().tolist() == [0, 2, 2, 2]
    features = 4 * np.eye(4)[labels.numpy()] + np.random.default_rng(0).normal(0, 0.3, (20, 4))
    assert ConceptClassifier().fit(features, labels).score(features, labels) == 1


def test_too_many_examples_are_refused_before_encoding(photos, monkeypatch):
    monkeypatch.setattr("ctx_core.concepts.examples.MAX_EXAMPLES", 30)
    with pytest.raises(CtxError, match="over 30 examples"):
        ctx_core.learn(photos / "rings", photos / "dots", backbone="no such backbone")


@pytest.mark.parametrize(("right", "count"), [(0, 5), (13, 16), (40, 40)])
def test_interval_is_wilsons(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert held_out.wilson(right / count, count) == pytest.approx(tuple(expected), abs=1e-4)


def test_line_is_balanced_logistic_regression():
    truth = torch.arange(4000) < 800
    scores = 50 * (torch.randn(4000, generator=torch.Generator().manual_seed(0)) + 2 * truth)
    oracle = LogisticRegression(C=1e6, class_weight="balanced").fit(scores[:, None], truth)
    assert fit_platt_scaling(scores, truth) == pytest.approx((oracle.coef_.item(), oracle.intercept_.item()), rel=0.01)
    assert 0 < fit_platt_scaling(-scores, truth).slope < 1e-3


@parametrize_with_checks([ConceptClassifier()])
def test_estimator_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.gpu
@pytest.mark.parametrize("classifier", ["auto", "svm"])
def test_a_concept_learned_on_cuda_agrees_with_the_cpu(photos, tmp_path, classifier):
    import ctx_logic

    classes, found = {name: files(photos, name) for name in ("rings", "dots", "crosses")}, []
    for device in ("cuda", "cpu"):
        where, out = {"device": device, "precision": "fp32"}, tmp_path / "shapes.ctx"
        ctx_core.learn(classes=classes, out=out, backbone="pixels", classifier=classifier, **where)
        judges = out, ctx_logic.combine(out, "rings or dots"), ctx_logic.combine(tmp_path, "not rings")
        found.append([p.probability for judge in judges for p in sorted(ctx_core.predict(judge, photos, **where))])
    assert found[0] == pytest.approx(found[1], abs=0.01)
