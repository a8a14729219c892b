import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ctx_ops


@pytest.fixture(scope="module", params=ctx_ops._native.CPU_ENTRIES)
def back_end(request):
    return request.param


@given(sizes=st.tuples(*map(st.integers, (0, 1, 0), (110, 150, 40))), count=st.integers(1, 20))
def test_nearest_is_a_stable_sort_of_exact_products(back_end, sizes, count):
    """Small integers make the products exact, and tie often."""
    queries, keys = (torch.randint(-3, 4, (rows, sizes[2] + 1)).float() for rows in sizes[:2])
    scores, rows = ctx_ops.nearest(queries, keys, count := min(count, len(keys)))
    exact = (queries.double() @ keys.double().T).sort(descending=True, stable=True)
    assert torch.equal(scores.double(), exact.values[:, :count]) and torch.equal(rows, exact.indices[:, :count])


def test_nearest_of_views_and_with_gradients(back_end):
    queries, keys = torch.randn(97, 500).T[::2], torch.randn(2056, 130)[:, 3:100]
    exact = (queries.double() @ keys.double().T).topk(11)
    for given_keys in keys, keys.clone().requires_grad_():
        scores, rows = ctx_ops.nearest(queries, given_keys, 11)
        torch.testing.assert_close(scores.double(), exact.values, rtol=1e-5, atol=0)
        assert (rows == exact.indices).float().mean() > 0.999 and scores.requires_grad == given_keys.requires_grad


@given(sizes=st.tuples(*map(st.integers, (0, 1, 1, 0), (14, 5, 70, 140))))
def test_best_readings(back_end, sizes):
    images, regions, width, count = sizes
    levels = torch.randint(-128, 128, (images, regions + 1, width + 3), dtype=torch.int8)[:, 1:, 2:-1]
    steps, directions = torch.rand(images, regions) / 128, torch.randn(count, width)
    exact = torch.einsum("nrc,nr,kc->nrk", levels.double(), steps.double(), directions.double()).amax(1)
    torch.testing.assert_close(ctx_ops.best_readings(levels, steps, directions).double(), exact, rtol=0, atol=2e-5)


def test_an_image_reads_the_same_whatever_comes_with_it(back_end):
    levels, steps = torch.randint(-127, 128, (50, 25, 320), dtype=torch.int8), torch.rand(50, 25)
    together = ctx_ops.best_readings(levels, steps, directions := torch.randn(3, 320))
    assert torch.equal(ctx_ops.best_readings(levels[7:8], steps[7:8], directions), together[7:8])


def test_wrong_shapes_are_refused():
    for keys, count in (torch.ones(4, 3), 1), (torch.ones(4, 2), 5), (torch.ones(4, 2), 0), (torch.ones(2), 1):
        with pytest.raises(ValueError, match="cannot find"):
            ctx_ops.nearest(torch.ones(1, 2), keys, count)
    with pytest.raises(ValueError, match="expected"):
        ctx_ops.best_readings(torch.ones(2, 3, 4, dtype=torch.int8), torch.ones(2, 2), torch.ones(1, 4))
