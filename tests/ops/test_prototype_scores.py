import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity

import ctx_ops


def test_reference_is_the_cosine_to_each_class_mean(episodes):
    support, labels, query = episodes(1, 12, 4, 9, classes=3, padding=2)
    kept = support[0, labels[0] >= 0]
    z, z_query = ((x[0] - kept.mean(0)) / (kept.std(0) + 1e-4) for x in (support, query))
    expected = torch.stack([cosine_similarity(z_query, z[labels[0] == c].mean(0)[None]) for c in range(3)], 1)
    torch.testing.assert_close(ctx_ops.reference.prototype_scores(support, labels, query, 3)[0], expected)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("shape", "classes"), [((3, 12, 2, 128), 2), ((2, 14, 3, 37), 3), ((2, 12, 2, 1100), 2)])
def test_values_and_gradients(agrees, episodes, dtype, shape, classes, standardize):
    agrees("prototype_scores", *episodes(*shape, classes, padding=2, dtype=dtype), classes, standardize)


@pytest.mark.parametrize(("shape", "classes"), [((1, 300, 150, 24), 2), ((2, 60, 2, 260), 35)], ids=["rows", "classes"])
def test_large_episodes(agrees, episodes, shape, classes):
    agrees("prototype_scores", *episodes(*shape, classes), classes)


def test_episodes_enough_to_fill_a_gpu(episodes, device):
    args = episodes(1024, 5, 1, 132, padding=1)
    scores = ctx_ops.prototype_scores(*(x.to(device) for x in args))
    torch.testing.assert_close(scores.cpu(), ctx_ops.reference.prototype_scores(*args))


@settings(max_examples=12)
@given(sizes=st.tuples(*map(st.integers, (0, 0, 0, 0), (3, 15, 4, 70))), classes=st.integers(1, 4), flag=st.booleans())
def test_any_shape_and_any_labels(agrees, episodes, sizes, classes, flag):
    support, labels, query = episodes(*sizes)
    agrees("prototype_scores", support, torch.randint_like(labels, -2, classes), query, classes, flag, slack=30)


@pytest.mark.parametrize("shape", [(0, 4, 2, 8), (2, 0, 2, 8), (2, 4, 0, 8), (2, 4, 2, 0)])
def test_empty(agrees, episodes, shape):
    agrees("prototype_scores", *episodes(*shape))


def test_padding_is_any_negative_label_and_may_hold_anything(agrees, episodes):
    support, labels, query = episodes(2, 12, 2, 20, padding=4)
    support[labels < 0] = torch.nan
    labels[labels < 0] = torch.tensor([-2, -(2**32), -(2**63), 1 - 2**32] * 2)
    agrees("prototype_scores", support, labels, query)


def test_an_empty_class_and_a_zero_query_score_zero(episodes, device):
    support, labels, query = (x.to(device) for x in episodes(2, 6, 2, 20))
    assert (ctx_ops.prototype_scores(support, labels, query, 3)[..., 2] == 0).all()
    assert (ctx_ops.prototype_scores(support, labels * 0, query) == 0).all()
    assert (ctx_ops.prototype_scores(support, labels, query * 0, standardize=False) == 0).all()


def test_a_mean_a_thousand_times_the_spread(agrees, episodes):
    support, labels, query = episodes(2, 12, 2, 64)
    agrees("prototype_scores", support + 1000, labels, query + 1000)


def test_nan_spoils_its_own_episode_only(episodes, device):
    support, labels, query = (x.to(device) for x in episodes(3, 12, 2, 20))
    support[1, 5, 7] = torch.nan
    spoilt = ctx_ops.prototype_scores(support, labels, query).isnan().flatten(1)
    assert spoilt.all(1).tolist() == spoilt.any(1).tolist() == [False, True, False]


@pytest.mark.parametrize(("queries", "width", "classes"), [(6, 64, 3), (7, 70, 5), (200, 33, 11)])
@pytest.mark.parametrize("standardize", [True, False])
def test_many_classes_and_queries(agrees, episodes, dtype, queries, width, classes, standardize):
    support, labels, query = episodes(2, 3 * classes + 2, queries, width, classes, padding=2, dtype=dtype)
    agrees("prototype_scores", support, labels, query, classes, standardize, slack=2)


@pytest.mark.parametrize("isa", ctx_ops._native.CPU_ENTRIES)
@pytest.mark.parametrize(("queries", "classes"), [(1, 2), (20, 5)])
@pytest.mark.parametrize("standardize", [True, False])
def test_rows_read_in_place_give_the_same_bits(monkeypatch, isa, dtype, queries, classes, standardize):
    monkeypatch.setattr(ctx_ops.launcher, "CPU_ENTRY", ctx_ops._native.CPU_ENTRIES[isa])
    features, labels = torch.randn(50, 140).to(dtype)[:, 3:133], torch.randint(-1, classes, (4, 12))
    support, query = torch.randint(50, (12, 4)).T, torch.randint(50, (4, queries))
    gathered = ctx_ops.prototype_scores(features[support], labels, features[query], classes, standardize)
    assert torch.equal(
        ctx_ops.prototype_scores_by_rows(features, support, labels, query, classes, standardize), gathered
    )


def test_a_row_outside_the_features_is_refused():
    rows = torch.tensor([[0, 3]])
    with pytest.raises(IndexError):
        ctx_ops.prototype_scores_by_rows(torch.ones(3, 4), rows, torch.tensor([[0, 1]]), rows)
