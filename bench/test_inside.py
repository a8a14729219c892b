"""Forward and backward together, for a batch of 256 at AwA2's and CUB's sizes."""

import pytest
import torch

import ctx_ops


def by_matrix_product(logits, sides, prior):
    """The quick way in torch. A side that lies 88 below the top logit underflows, and its gradient is NaN."""
    members, others = (logits.softmax(-1) @ sides).log().chunk(2, -1)
    return members - others - prior


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("classes", "count"), [(50, 113), (200, 700)])
def test_inside(compare, classes, count, device):
    torch.manual_seed(0)
    logits = (5 * torch.randn(256, classes, device=device)).requires_grad_()
    sets = torch.rand(count, classes, device=device).argsort() < torch.randint(
        1, classes // 2, (count, 1), device=device
    )
    sides, prior = torch.cat([sets, ~sets]).float().T.contiguous(), sets.float().mean(-1).logit()
    grad = torch.randn(256, count, device=device)

    def step(function, *args):
        return lambda: torch.autograd.grad(function(logits, *args), logits, grad)

    peers = {
        "masked logsumexp": compare.time(step(ctx_ops.reference.inside, sets), slow=device == "cpu" and count > 500),
        "matrix product (underflows)": step(by_matrix_product, sides, prior),
    }
    compare(step(ctx_ops.inside, sets), peers, items=256)
