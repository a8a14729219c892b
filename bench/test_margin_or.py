"""Forward and backward together."""

import pytest
import torch

import ctx_ops

MARGIN = 4.0


def in_torch(logits):
    """The shortest form that keeps a violated rule's gradient."""
    if logits.shape[-1] == 2:
        a, b = logits.unbind(-1)
        return torch.logaddexp(torch.logaddexp(a, b), a + b + MARGIN)
    lift = (-15 - MARGIN - logits.detach().amax(-1, keepdim=True)).relu()
    total = torch.nn.functional.softplus(logits + (lift + MARGIN)).sum(-1)
    return total + (-(-total).expm1()).log() - MARGIN - lift[..., 0]


def race(compare, compiled, rows, literals, device, copy_time=None):
    torch.manual_seed(0)
    logits = torch.empty(rows, literals, device=device).uniform_(-20, 10).requires_grad_()
    grad = torch.rand(rows, device=device)

    def step(function):
        return lambda: torch.autograd.grad(function(logits), logits, grad)

    n_bytes = 3 * logits.nbytes + 2 * grad.nbytes
    peers = {"eager torch": step(in_torch), "torch.compile": step(compiled(in_torch))}
    ours = step(lambda logits: ctx_ops.margin_or(logits, MARGIN))
    result = compare(ours, peers, limit=copy_time and copy_time(n_bytes), items=rows, n_bytes=n_bytes)
    torch.testing.assert_close(result, peers["eager torch"](), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("rows", "literals"), [(4096, 2), (262144, 2), (65536, 8), (1024, 1000)])
def test_margin_or(compare, compiled, rows, literals):
    race(compare, compiled, rows, literals, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("literals", [2, 7, 50, 1000])
def test_margin_or_gpu(compare, compiled, copy_time, literals):
    race(compare, compiled, 2**28 // literals, literals, "cuda", copy_time)
