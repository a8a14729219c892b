import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

import ctx_ops


def points(kind, batch=2):
    rows, width = {"separable": (14, 300), "overlapping": (24, 3), "duplicated": (12, 20), "many": (90, 100)}[kind]
    labels = (torch.arange(rows) % 3 == 0).long().expand(batch, rows)
    x = torch.randn(batch, rows, width) + labels[..., None] * 1.5 / width**0.5
    if kind == "duplicated":
        x[:, 3], x[:, 2], x[:, 7] = x[:, 0], x[:, 1], x[:, 6]  # the last pair has opposite labels
    return x, labels


def assert_matches_scikit_learn(fit, x, labels, c=1.0, tolerance=2e-3):
    for w, b, rows, sides in zip(*(t.cpu().double() for t in fit), x.double(), labels, strict=True):
        svc = SVC(kernel="linear", C=c, tol=1e-7).fit(rows[sides >= 0], sides[sides >= 0])
        expected = torch.tensor(svc.coef_[0])
        assert (w - expected).norm() <= tolerance * expected.norm()
        assert b.item() == pytest.approx(svc.intercept_[0], abs=tolerance)


@pytest.mark.parametrize("c", [1e-3, 1.0])
@pytest.mark.parametrize("kind", ["separable", "overlapping", "duplicated"])
def test_reference_matches_scikit_learn(kind, c):
    x, labels = points(kind)
    assert_matches_scikit_learn(ctx_ops.reference.svm_fit(x, labels, c), x, labels, c)


@pytest.mark.parametrize("c", [1e-3, 1.0])
@pytest.mark.parametrize("kind", ["separable", "overlapping", "duplicated", "many"])
def test_matches_scikit_learn(device, kind, c):
    x, labels = points(kind, batch=1 if kind == "many" else 2)
    assert_matches_scikit_learn(ctx_ops.svm_fit(x.to(device), labels.to(device), c), x, labels, c)


def test_padding_in_every_dtype(device, episodes, dtype):
    x, labels, _ = episodes(3, 14, 0, 64, padding=5, dtype=dtype)
    x[labels < 0] = torch.nan
    fit = ctx_ops.svm_fit(x.to(device), labels.to(device))
    assert fit[0].dtype == fit[1].dtype == dtype
    assert_matches_scikit_learn(fit, x, labels, tolerance=8e-3)


@settings(max_examples=10)
@given(rows=st.integers(2, 20), width=st.integers(1, 40), c=st.sampled_from([0.01, 1.0, 10.0]))
def test_no_worse_than_scikit_learn_on_its_own_objective(device, episodes, rows, width, c):
    x, labels, _ = episodes(1, rows, 0, width)
    svc = SVC(kernel="linear", C=c).fit(x[0], labels[0])

    def objective(w, b):
        w, b = torch.as_tensor(w[0]).cpu().double(), float(b[0])
        return w @ w / 2 + c * (1 - (2 * labels[0] - 1) * (x[0].double() @ w + b)).relu().sum()

    ours = objective(*ctx_ops.svm_fit(x.to(device), labels.to(device), c))
    assert ours <= objective(svc.coef_.copy(), svc.intercept_) + 1e-4 * c * rows


@pytest.mark.gpu
def test_huge_episodes_outgrow_shared_memory_and_the_workspace():
    labels = (torch.arange(2600) % 2).expand(11, -1)
    x = torch.randn(11, 2600, 64) + labels[..., None]
    w, b = ctx_ops.svm_fit(x.cuda(), labels.cuda())
    assert_matches_scikit_learn((w, b), x, labels)


def test_points_far_from_the_origin(device):
    x, labels = points("separable")
    w, b = ctx_ops.svm_fit(x.to(device) + 1000, labels.to(device))
    assert_matches_scikit_learn((w, b + 1000 * w.double().sum(-1)), x, labels)


def test_one_side_no_side_and_nan(device):
    x = torch.randn(5, 4, 6)
    x[3, 1, 2], x[4, 2, 0] = torch.nan, torch.inf
    labels = torch.tensor([[1, 1, -1, 1], [0, 0, 0, -7], [-1] * 4, [0, 1, 0, 1], [0, 1, 0, 1]])
    b = torch.tensor([1, -1, 0, torch.nan, torch.nan])
    expected = 0 * b[:, None].expand(5, 6), b
    for fit in ctx_ops.svm_fit(x.to(device), labels.to(device)), ctx_ops.reference.svm_fit(x, labels):
        torch.testing.assert_close(fit, expected, equal_nan=True, check_device=False)


@pytest.mark.parametrize("shape", [(0, 4, 0, 8), (2, 0, 0, 8), (2, 4, 0, 0)])
def test_empty(device, episodes, shape):
    x, labels, _ = (t.to(device) for t in episodes(*shape))
    torch.testing.assert_close(ctx_ops.svm_fit(x, labels), ctx_ops.reference.svm_fit(x, labels))
