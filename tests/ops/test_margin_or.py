import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ctx_ops

INF = math.inf


@pytest.mark.parametrize(("margin", "expected"), [(0, 1.0986), (4, 4.0360), (8, 8.0007)])
def test_known_values(device, margin, expected):
    assert ctx_ops.margin_or(torch.zeros(2, device=device), margin).item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("spread", [1, 30, 1e4])
def test_reference_is_the_pairwise_rule_folded(spread):
    logits = spread * torch.randn(200, 5, dtype=torch.float64)
    expected = logits[:, 0]
    for literal in logits.T[1:]:
        expected = torch.stack([expected, literal, expected + literal + 3]).logsumexp(0)
    torch.testing.assert_close(ctx_ops.reference.margin_or(logits, 3.0), expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("literals", [1, 2, 3, 4, 7, 8, 13, 32, 50, 64, 65, 1000, 1101])
def test_values_and_gradients(agrees, dtype, literals):
    spreads = torch.tensor([0.1, 1, 10, 100, 1e4 if dtype == torch.float32 else 10])[:, None, None]
    logits = spreads * torch.randn(5, 7, literals).clamp(-1, 1)
    logits[:, ::2] = -logits[:, ::2].abs() - spreads  # every literal false
    agrees("margin_or", logits.to(dtype), 4.0)


@settings(max_examples=30)
@given(st.lists(st.floats(-1e4, 1e4) | st.floats(-100, 10), min_size=1, max_size=40), st.floats(0, 16))
def test_any_logits(agrees, logits, margin):
    agrees("margin_or", torch.tensor(logits), margin)


def test_a_thousand_undecided_literals_do_not_overflow(agrees):
    agrees("margin_or", torch.zeros(2, 1000), 0.0)


def test_the_margin_gets_a_gradient(agrees):
    logits = 3 * torch.randn(9, 5)
    logits[0], logits[1, 2] = -INF, INF
    agrees("margin_or", logits, torch.tensor(2.0))


@pytest.mark.parametrize("shape", [(0, 3), (4, 0), (2, 0, 3)])
def test_empty(agrees, shape):
    agrees("margin_or", torch.randn(shape), 1.0)


@pytest.mark.parametrize("padding", [0, 70])
def test_infinities_are_true_and_false(agrees, device, padding):
    rows = [[INF, -3], [-INF, -3], [-INF, -INF], [INF, -INF], [INF, INF], [-INF, -500], [math.nan, 1], [math.nan, -INF]]
    logits = torch.nn.functional.pad(torch.tensor(rows), (0, padding), value=-INF)
    expected = torch.tensor([INF, -3, -INF, INF, INF, -500, math.nan, math.nan])
    torch.testing.assert_close(ctx_ops.margin_or(logits.to(device), 2.0).cpu(), expected, equal_nan=True)
    agrees("margin_or", logits[:6], 2.0)


@pytest.mark.parametrize("size", [120, 1e4])
def test_a_violated_rule_keeps_its_gradient(device, size):
    a, b = (torch.tensor(float(value), device=device, requires_grad=True) for value in (size, -size))
    loss = torch.nn.functional.softplus(-ctx_ops.margin_or(torch.stack([-a, b]), 4.0))  # a implies b
    loss.backward()
    assert [loss.item(), a.grad.item(), b.grad.item()] == pytest.approx([size - math.log(2), 0.5, -0.5], rel=1e-5)


@pytest.mark.parametrize("literals", [1, 2, 4, 8])
def test_a_row_gives_the_same_bits_beside_extreme_ones(device, literals):
    def value_and_gradient(logits):
        value = ctx_ops.margin_or(logits := logits.to(device).requires_grad_(), 4.0)
        return torch.cat([value[:, None], *torch.autograd.grad(value.sum(), logits)], 1)

    usual, mixed = 5 * torch.randn(37, literals), torch.tensor([-200.0, 200, INF, -INF]).repeat(19, literals, 1).mT
    mixed = mixed.flatten(0, 1)[:74].clone()
    mixed[1::2] = usual
    assert torch.equal(value_and_gradient(mixed)[1::2], value_and_gradient(usual))
