"""Labels that would give a wrong answer in silence are refused, by whichever way they reach a CPU."""

import pytest
import torch

import ctx_ops

WAYS = {
    "kernel": lambda call, x, labels: call(x, labels),
    "autograd": lambda call, x, labels: call(x.requires_grad_(), labels),
    "strided": lambda call, x, labels: call(x, labels.mT.contiguous().mT),
    "float64": lambda call, x, labels: call(x.double(), labels),
    "vmap": lambda call, x, labels: torch.vmap(call)(x[:, None], labels[:, None]),
    "compiled": lambda call, x, labels: torch.compile(call, backend="aot_eager")(x, labels),
}
CALLS = {
    "svm_fit": lambda x, labels: ctx_ops.svm_fit(x, labels),
    "prototype_scores": lambda x, labels: ctx_ops.prototype_scores(x, labels, x),
    "clause_scores": lambda x, labels: ctx_ops.clause_scores(x, labels, x, torch.tensor([[1, -1]]), 1.0, 1.0),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CALLS)
def test_a_label_beyond_the_classes(name, way):
    with pytest.raises(ValueError, match="below the number of classes, 2, or negative for padding, not 2"):
        WAYS[way](CALLS[name], torch.randn(2, 4, 3), torch.tensor([[0, 1, 0, 1], [0, 1, -1, 2]]))


@pytest.mark.parametrize("way", WAYS)
def test_an_svm_on_plus_and_minus_one(way):
    with pytest.raises(ValueError, match=r"\+1 and -1 but no 0"):
        WAYS[way](CALLS["svm_fit"], torch.randn(2, 4, 3), torch.tensor([[1, 1, -1, -1]] * 2))


@pytest.mark.parametrize(
    ("labels", "b"),
    [([[1, 1]], [1]), ([[1, -2]], [1]), ([[0, -1]], [-1]), ([[-1, -1]], [0]), ([[1, -1], [0, 0]], [1, -1])],
)
def test_one_side_that_cannot_be_plus_and_minus_one(labels, b):
    fit = ctx_ops.svm_fit(torch.randn(len(b), 2, 3), torch.tensor(labels))
    assert not fit[0].any() and fit[1].tolist() == b
