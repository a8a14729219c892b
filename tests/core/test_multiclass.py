"""N-way classifiers against scikit-learn and float64 formulas."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from torch.nn import functional as F

from ctx_core import Backbone, MulticlassClassifier, Ways, testing
from ctx_core.classifiers import ClassNames
from ctx_core.registry import plugins

WIDTH, WAYS = 40, 4


def create(name, backbone=None):
    return plugins().create("classifier", name, backbone)


def gaussians(seed, shots, gap=3.0, count=1, queries=10):
    """Support, labels, query and truth, then the classes' directions [C, D]."""
    generator = torch.Generator().manual_seed(seed)
    centres = F.normalize(torch.randn(WAYS, WIDTH, generator=generator), dim=1)
    labels, truth = (torch.arange(WAYS).repeat(count, size) for size in (shots, queries))
    support, query = (gap * centres[y] + torch.randn(*y.shape, WIDTH, generator=generator) for y in (labels, truth))
    return support, labels, query, truth, centres


def named(text, count=1):
    return Ways(WAYS, ClassNames("abcd", lambda: text), torch.arange(WAYS).repeat(count, 1)[..., None])


def means(x, y):
    return np.stack([x[y == way].mean(0) for way in range(WAYS)])


def prototype(own, x, y, q, text):
    return cosine_similarity(q, means(x, y))


def svm(own, x, y, q, text):
    return OneVsRestClassifier(SVC(kernel="linear", tol=1e-6)).fit(x, y).decision_function(q)


def text(own, x, y, q, text):
    return 100 * cosine_similarity(q, text)


def tip_adapter(own, x, y, q, names):
    shots = len(x) / WAYS
    alpha, beta = own.alpha * shots ** np.log2(own.alpha_growth), own.beta * shots ** np.log2(own.beta_growth)
    return text(own, x, y, q, names) + alpha / shots * np.exp(-beta * (1 - cosine_similarity(q, x))) @ np.eye(WAYS)[y]


def gda(own, x, y, q, names):
    x, q, freedom = normalize(x), normalize(q), len(x) - WAYS
    residuals, centres = x - means(x, y)[y], means(x, y) - x.mean(0)
    variance = ((residuals**2).sum() + x.var(0).sum()) / (freedom + 1)
    covariance = (residuals.T @ residuals + own.ridge * variance * np.eye(WIDTH)) / (freedom + own.ridge * WIDTH)
    weights = np.linalg.solve(covariance, centres.T)
    likelihood = (q - x.mean(0)) @ weights - np.diag(centres @ weights) / 2
    return text(own, x, y, q, names) + own.alpha * (len(x) / WAYS) ** np.log2(own.alpha_growth) * likelihood


def linear_probe(own, x, y, q, text):
    def prepared(points):
        return np.c_[(points - x.mean(0)) / x.var(0).sum() ** 0.5, np.ones(len(points))]

    c = own.c * (len(x) / WAYS) ** np.log2(own.c_growth)
    return LogisticRegression(C=c, fit_intercept=False, tol=1e-8).fit(prepared(x), y).decision_function(prepared(q))


def transclip(own, x, y, q, names):
    size, shots, points = len(x), len(x) / WAYS, normalize(np.r_[x, q])
    graph = np.zeros((len(q), len(points)))
    for i, cosines in enumerate(points[size:] @ points.T):
        nearest = [j for j in np.argsort(-cosines) if j != size + i][:3]
        graph[i, nearest] = own.laplacian_weight / 3 * cosines[nearest].clip(0)
    among = (graph[:, size:] + graph[:, size:].T) / 2
    prior = own.prior_weight * shots ** np.log2(own.prior_growth) * text(own, x, y, q, names)
    known = np.eye(WAYS)[y] * own.support_weight * shots ** np.log2(own.support_growth) * len(q) / size
    centres, variance = means(points[:size], y), 1 / WIDTH
    for _ in range(own.rounds):
        distances = ((points[size:, None] - centres) ** 2 / variance).sum(2)
        logits = alone = prior + graph[:, :size] @ np.eye(WAYS)[y] - own.likelihood_weight * distances / 2
        for _ in range(own.inner_rounds):
            logits = alone + among @ softmax(logits, 1)
        weights = np.r_[known, softmax(logits, 1)]
        centres = weights.T @ points / weights.sum(0)[:, None]
        variance = (weights[..., None] * (points[:, None] - centres) ** 2).sum((0, 1)) / weights.sum()
    return logits


@pytest.mark.parametrize("oracle", [prototype, svm, text, tip_adapter, gda, linear_probe, transclip])
@settings(max_examples=6)
@given(seed=st.integers(0, 1000), shots=st.integers(1, 6))
def test_baselines_match_their_oracles(oracle, seed, shots):
    support, labels, query, _, centres = gaussians(seed, shots)
    own = create(oracle.__name__.replace("_", "-"))
    ours = own.multiclass(support, labels, query, named(centres))[0].numpy()
    theirs = oracle(own, support[0].double().numpy(), labels[0].numpy(), query[0].double().numpy(), centres.numpy())
    difference = ours - theirs  # a constant for each query changes nothing
    assert np.ptp(difference, axis=1).max() < (0.1 if oracle is linear_probe else 0.01)


def test_knn_votes_and_gives_a_tie_to_the_nearest():
    for shots, k in ((1, 1), (5, 3)):
        support, labels, query, *_ = gaussians(0, shots)
        theirs = KNeighborsClassifier(k, metric="cosine").fit(support[0], labels[0]).predict_proba(query[0])
        ours, clear = create("knn").multiclass(support, labels, query, Ways(WAYS))[0].numpy(), theirs.max(1) > 0.5
        assert clear.sum() > 20 and (ours.argmax(1) == theirs.argmax(1))[clear].all()


def test_a_mixture_learns_exclusive_or_in_one_launch(monkeypatch):
    import ctx_ops

    generator, launches, launch = torch.Generator().manual_seed(0), [], ctx_ops.clause_scores
    monkeypatch.setattr(ctx_ops, "clause_scores", lambda *arguments: launches.append(1) or launch(*arguments))
    corners = torch.randn(2, WIDTH, generator=generator)
    corners, corner = torch.cat([corners, -corners]), torch.arange(4).repeat(20, 4)
    support, query = (corners[corner] + 0.5 * torch.randn(20, 16, WIDTH, generator=generator) for _ in range(2))
    right = {name: (create(name)(support, corner % 2, query) > 0) == corner % 2 for name in ("mixture", "svm")}
    assert right["mixture"].all() and right["svm"].float().mean() < 0.8 and launches == [1]


class Reader(Backbone):
    name, has_text = "random words", True
    preprocess = module = None

    def fingerprint(self):
        return self.name

    def encode_text(self, texts, runtime):
        return torch.randn(len(texts), WIDTH, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["auto", "auto-transductive"])
def test_auto_conforms_with_words(name):
    testing.check_classifier(create(name, Reader()), WIDTH)


def test_auto_weighs_names_by_their_evidence():
    support, labels, query, truth, centres = gaussians(0, 1, count=60)

    def accuracy(name, ways):
        return (create(name).multiclass(support, labels, query, ways).argmax(-1) == truth).float().mean()

    without, right, wrong = Ways(WAYS), named(centres, 60), named(centres.roll(1, 0), 60)
    assert accuracy("auto", right) > accuracy("auto", without) + 0.15
    assert accuracy("auto", wrong) > accuracy("auto", without) - 0.01 > accuracy("tip-adapter", wrong)
    assert accuracy("auto-transductive", without) > accuracy("auto", without)


@pytest.mark.parametrize("name", ["auto", "auto-transductive", "gda", "linear-probe", "mixture", "transclip"])
def test_identical_images_give_finite_scores(name):
    same, labels = torch.ones(2, 8, WIDTH), torch.arange(WAYS).repeat(2, 2)
    assert create(name, Reader()).multiclass(same, labels, same, named(same[0, :WAYS], 2)).isfinite().all()


@pytest.mark.parametrize(
    ("faulty", "promise"),
    [
        (lambda scores, ways: scores[..., :2], r"\[B, Q, C\]"),
        (lambda scores, ways: scores + torch.arange(ways.size), "order of the classes"),
        (
            lambda scores, ways: scores if ways.names() is None else scores + ways.text()[:1, None, :, 0],
            "other episodes",
        ),
    ],
)
def test_the_conformance_check_catches_faults(faulty, promise):
    class Faulty(MulticlassClassifier):
        def multiclass(self, support, labels, query, ways):
            return faulty(create("prototype").multiclass(support, labels, query, ways), ways)

    with pytest.raises(AssertionError, match=promise):
        testing.check_classifier(Faulty())
