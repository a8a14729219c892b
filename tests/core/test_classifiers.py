import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from ctx_core import testing
from ctx_core.classifiers import normalized
from ctx_core.classifiers.normalization import NORMS, Statistics
from ctx_core.episodes import side_labels
from ctx_core.registry import plugins


def svm(support, labels, query):
    fitted = SVC(kernel="linear", tol=1e-6).fit(support, labels)
    return fitted.decision_function(query) / np.linalg.norm(fitted.coef_)


def knn(support, labels, query):
    return 2 * KNeighborsClassifier(3, metric="cosine").fit(support, labels).predict_proba(query)[:, 1] - 1


def prototype(support, labels, query):
    return cosine_similarity(query, [support[labels == side].mean(0) for side in (0, 1)]) @ [-1, 1]


@pytest.mark.parametrize("oracle", [svm, knn, prototype])
@given(seed=st.integers(0, 1000), norm=st.sampled_from(NORMS), positives=st.integers(2, 7))
def test_baselines_match_scikit_learn(oracle, seed, norm, positives):
    rng = np.random.default_rng(seed)
    support, query, training = (rng.normal(1, 2, (rows, 19)) for rows in (positives + 5, 4, 30))
    labels = side_labels(1, positives, 5)
    transform = {
        "none": lambda x: x,
        "l2": lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
        "support": lambda x: (x - support.mean(0)) / (support.std(0, ddof=1) + 1e-4),
        "train": lambda x: (x - training.mean(0)) / (training.std(0, ddof=1) + 1e-4),
    }[norm]
    ours = plugins().create("classifier", oracle.__name__, None)
    ours = normalized(ours, norm, Statistics.of(torch.tensor(training).float()))
    scores = ours(torch.tensor(support).float()[None], labels, torch.tensor(query).float()[None])
    np.testing.assert_allclose(scores[0], oracle(transform(support), labels[0].numpy(), transform(query)), atol=5e-3)


@pytest.mark.parametrize("name", plugins().names("classifier"))
@pytest.mark.parametrize("norm", ["none", "support", "l2"])
def test_every_classifier_conforms(name, norm):
    testing.check_classifier(normalized(plugins().create("classifier", name, None), norm))


@pytest.mark.parametrize(
    ("faulty", "promise"),
    [
        (lambda s, y, q: q, r"\[B, Q\]"),
        (lambda s, y, q: q.sum(2) / 0, "finite"),
        (lambda s, y, q: q.mul_(2).sum(2), "inputs"),
        (lambda s, y, q: q.sum(2) + s[:, :1, 0], "order"),
        (lambda s, y, q: (q - s.mean(1, keepdim=True)).sum(2), "padding"),
        (lambda s, y, q: (q - q.mean(0)).sum(2), "other episodes"),
        (lambda s, y, q: q.sum(2).softmax(1), "other queries"),
    ],
)
def test_the_conformance_check_catches_faults(faulty, promise):
    with pytest.raises(AssertionError, match=promise):
        testing.check_classifier(faulty)
