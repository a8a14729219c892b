import pytest
import torch

import ctx_ops


def test_reference_is_the_papers_formula():
    support, query = torch.randn(3, 12, 7), torch.randn(3, 2, 7)
    std, mean = torch.std_mean(support, dim=1, keepdim=True)
    expected = (support - mean) / (std + 1e-4), (query - mean) / (std + 1e-4)
    torch.testing.assert_close(ctx_ops.reference.standardize(support, query), expected)


@pytest.mark.parametrize("shape", [(3, 12, 2, 128), (2, 5, 3, 37), (2, 70, 15, 20), (1, 3, 1, 1)])
def test_values_and_gradients(agrees, episodes, dtype, shape):
    support, _, query = episodes(*shape, dtype=dtype)
    agrees("standardize", support, query)


@pytest.mark.parametrize("shape", [(0, 4, 2, 8), (2, 0, 2, 8), (2, 1, 2, 8), (2, 4, 0, 8), (2, 4, 2, 0)])
def test_empty_and_single(agrees, episodes, shape):
    support, _, query = episodes(*shape)
    agrees("standardize", support, query)


def test_masked_supports_are_transformed_but_not_measured(agrees, episodes, device):
    support, labels, query = episodes(4, 14, 2, 24, padding=5)
    agrees("standardize", support, query, labels >= 0)
    support[labels < 0] = torch.nan
    z, z_query = ctx_ops.standardize(support.to(device), query.to(device), (labels >= 0).to(device))
    assert torch.equal(z.isnan().cpu(), support.isnan())
    assert z_query.isfinite().all()


@pytest.mark.parametrize("supports", [12, 500])
def test_a_mean_a_thousand_times_the_spread(agrees, episodes, supports):
    support, _, query = episodes(2, supports, 2, 20)
    support[:, 0] += 30  # the first row is an outlier
    agrees("standardize", support + 1000, query + 1000)


def test_a_constant_channel(agrees, episodes):
    support, _, query = episodes(2, 12, 2, 8)
    support[..., 3] = query[..., 3] = 123.25
    agrees("standardize", support, query)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_rounds_as_torch_does(device, half):
    """Every bit pattern goes in, and the results cover subnormals, overflow, infinities and NaN."""
    query = torch.arange(-(2**15), 2**15).to(torch.int16).view(half).view(1, -1, 64).to(device)
    support = torch.tensor([-0.25, 0.25]).to(query)[None, :, None].expand(1, 2, 64)
    exact = ctx_ops.standardize(support.float(), query.float())[1].to(half)
    torch.testing.assert_close(ctx_ops.standardize(support, query)[1], exact, rtol=0, atol=0, equal_nan=True)
