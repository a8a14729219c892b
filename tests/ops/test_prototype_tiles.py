"""The CUDA kernel for many classes, which is off unless it is asked for."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ctx_ops


@pytest.fixture(scope="module", params=["host_shim", pytest.param("cuda", marks=pytest.mark.gpu)])
def back_end(request):
    return request.param


@pytest.fixture(scope="module", autouse=True)
def tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTX_CUDA_TILES", "1")
        yield


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("queries", "width", "classes"), [(16, 4, 3), (75, 68, 8), (129, 32, 20), (17, 36, 50)])
def test_values(agrees, episodes, dtype, queries, width, classes, standardize):
    support, labels, query = episodes(2, 2 * classes + 2, queries, width, classes, padding=2, dtype=dtype)
    agrees("prototype_scores", support, labels, query, classes, standardize, slack=2)


@pytest.mark.parametrize(("classes", "width"), [(104, 8), (105, 140), (250, 8), (3, 1100)])
def test_more_than_a_tile_or_shared_memory_holds(episodes, device, classes, width):
    support, labels, query = episodes(3, 2 * classes, 20, width, classes)
    scores = ctx_ops.prototype_scores(support.to(device), labels.to(device), query.to(device), classes)
    exact = ctx_ops.reference.prototype_scores(support.double(), labels, query.double(), classes)
    torch.testing.assert_close(scores.cpu().double(), exact, rtol=0, atol=1e-5)


@settings(max_examples=8)
@given(supports=st.integers(0, 40), queries=st.integers(16, 140), quads=st.integers(1, 20), classes=st.integers(3, 30))
def test_any_shape_and_any_labels(agrees, episodes, supports, queries, quads, classes):
    support, labels, query = episodes(2, supports, queries, 4 * quads)
    agrees("prototype_scores", support, torch.randint_like(labels, -2, classes), query, classes, False, slack=30)


def test_nan_spoils_its_own_query_only_and_strides_do_not_matter(episodes, device):
    support, labels, query = (x.to(device) for x in episodes(2, 12, 40, 48, classes=4))
    query[1, 38, 7] = query[0, :, 44:] = torch.nan
    scores = ctx_ops.prototype_scores(support[..., :44], labels, query[:, ::2, :44], 4)
    assert scores.isnan().any(2).nonzero().tolist() == [[1, 19]]


def test_they_are_another_kernel_and_off_by_default(episodes, device, monkeypatch):
    args = *(x.to(device) for x in episodes(1, 10, 16, 64, classes=5)), 5
    tiled = ctx_ops.prototype_scores(*args)
    monkeypatch.setenv("CTX_CUDA_TILES", "0")
    paired = ctx_ops.prototype_scores(*args)
    monkeypatch.delenv("CTX_CUDA_TILES")
    assert torch.equal(ctx_ops.prototype_scores(*args), paired) and not torch.equal(tiled, paired)


@pytest.mark.gpu
def test_huge_batches_take_turns_in_the_workspace(episodes):
    support, labels, query = (x.cuda() for x in episodes(10_000, 6, 16, 1024, classes=3))
    exact = ctx_ops.reference.prototype_scores(support, labels, query, 3)
    torch.testing.assert_close(ctx_ops.prototype_scores(support, labels, query, 3), exact, rtol=0, atol=1e-5)
