import pytest
import torch

import ctx_ops


def overlapping_sets(count, classes):
    """From empty to full."""
    return torch.rand(count, classes) < torch.linspace(0, 1, count)[:, None]


def test_reference_is_the_log_odds_of_the_set_against_its_prior():
    logits, sets = torch.randn(4, 10, dtype=torch.float64), torch.arange(10) < torch.arange(1, 10)[:, None]
    expected = (logits.softmax(-1) @ sets.double().T).logit() - sets.double().mean(-1).logit()
    torch.testing.assert_close(ctx_ops.reference.inside(logits, sets), expected)


@pytest.mark.parametrize(("rows", "classes", "count"), [((2, 9), 50, 7), ((), 3, 5), ((2,), 201, 40)])
def test_values_and_gradients(agrees, dtype, rows, classes, count):
    agrees("inside", (3 * torch.randn(*rows, classes)).to(dtype), overlapping_sets(count, classes))


def test_hundreds_of_sets(agrees):
    agrees("inside", 5 * torch.randn(1, 200), overlapping_sets(700, 200))


@pytest.mark.parametrize("spread", [20, 60, 1e4])
def test_confident_logits(agrees, spread):
    agrees("inside", spread * torch.randn(5, 22), overlapping_sets(12, 22))


def test_infinite_logits(agrees):
    logits = torch.randn(3, 6)
    logits[0, :3], logits[1, 4] = -torch.inf, torch.inf
    agrees("inside", logits, torch.arange(6) < torch.arange(7)[:, None])


def test_uniform_logits_and_trivial_sets_say_nothing(device):
    sets = overlapping_sets(9, 30).to(device)
    assert ctx_ops.inside(torch.full((30,), 7.0, device=device), sets).abs().max() < 1e-6
    assert ctx_ops.inside(torch.randn(30, device=device), sets)[[0, -1]].tolist() == [0, 0]


@pytest.mark.parametrize(("rows", "classes", "count"), [(0, 5, 3), (2, 5, 0), (2, 0, 3)])
def test_empty(agrees, rows, classes, count):
    agrees("inside", torch.randn(rows, classes), overlapping_sets(count, classes))
