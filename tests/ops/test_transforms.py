"""Every operation under vmap and each way to take a Jacobian, against plain loops over the reference."""

from functools import partial

import pytest
import torch
from torch.autograd.functional import hessian, jacobian

import ctx_ops

DIFFERENTIABLE = ["standardize", "prototype_scores", "margin_or", "inside", "clause_scores"]
pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


def vmapped_backward(function, inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    output = function(*inputs)
    rows = torch.eye(output.numel()).view(-1, *output.shape)
    grads = torch.vmap(lambda row: torch.autograd.grad(output, inputs, row, materialize_grads=True))(rows)
    return tuple(grad.view(output.shape + x.shape) for grad, x in zip(grads, inputs, strict=True))


JACOBIANS = {
    "vectorized": partial(jacobian, vectorize=True),
    "vectorized graph": partial(jacobian, vectorize=True, create_graph=True),
    "vectorized forward": partial(jacobian, vectorize=True, strategy="forward-mode"),
    "jacrev": lambda function, inputs: torch.func.jacrev(function, tuple(range(len(inputs))))(*inputs),
    "jacfwd": lambda function, inputs: torch.func.jacfwd(function, tuple(range(len(inputs))))(*inputs),
    "vmapped backward": vmapped_backward,
}


def of_floats(function, args, output):
    """One output as a function of the floating-point tensors, and those tensors."""
    places = [i for i, arg in enumerate(args) if isinstance(arg, torch.Tensor) and arg.is_floating_point()]

    def call(*floats):
        given = dict(zip(places, floats, strict=True))
        outputs = function(*(given.get(i, arg) for i, arg in enumerate(args)))
        return outputs[output] if isinstance(outputs, tuple) else outputs

    return call, tuple(args[i] for i in places)


@pytest.mark.parametrize("method", JACOBIANS)
@pytest.mark.parametrize(("name", "output"), [("standardize", 1), *((name, 0) for name in DIFFERENTIABLE)])
def test_jacobians(arguments, name, output, method):
    args = arguments(name, shape=(2, 6, 2, 4))
    expected = jacobian(*of_floats(getattr(ctx_ops.reference, name), args, output))
    actual = JACOBIANS[method](*of_floats(getattr(ctx_ops, name), args, output))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_vectorized_hessians(arguments, name):
    args = arguments(name, shape=(1, 6, 2, 4))
    ours, inputs = of_floats(getattr(ctx_ops, name), args, 1)
    plain, _ = of_floats(getattr(ctx_ops.reference, name), args, 1)
    actual = hessian(lambda *x: ours(*x).sin().sum(), inputs, vectorize=True)
    torch.testing.assert_close(actual, hessian(lambda *x: plain(*x).sin().sum(), inputs), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", [*DIFFERENTIABLE, "svm_fit"])
def test_vmap_over_each_argument_and_over_all(arguments, name, dtype):
    calls = [arguments(name, dtype=dtype) for _ in range(3)]
    tensors = [i for i, arg in enumerate(calls[0]) if isinstance(arg, torch.Tensor)]
    for mapped in [tensors, *([i] for i in tensors)]:
        each = [[call[i] if i in mapped else arg for i, arg in enumerate(calls[0])] for call in calls]
        args = [torch.stack(arg, -1) if i in mapped else arg[0] for i, arg in enumerate(zip(*each, strict=True))]
        actual = torch.vmap(getattr(ctx_ops, name), tuple(-1 if i in mapped else None for i in range(len(args))))(*args)
        for k, call in enumerate(each):
            one = tuple(part[k] for part in actual) if isinstance(actual, tuple) else actual[k]
            torch.testing.assert_close(one, getattr(ctx_ops.reference, name)(*call), atol=1e-4, rtol=1e-4)


def test_nested_vmap_of_svm_fit(episodes):
    x, labels, _ = episodes(12, 8, 0, 5)
    w, b = torch.vmap(torch.vmap(ctx_ops.svm_fit))(x.view(2, 3, 2, 8, 5), labels.view(2, 3, 2, 8))
    torch.testing.assert_close((w.view(12, 5), b.view(12)), ctx_ops.svm_fit(x, labels))


@pytest.mark.parametrize("method", JACOBIANS)
def test_an_svm_is_a_constant_to_every_derivative(episodes, method):
    x, labels, _ = episodes(1, 6, 0, 4)
    (actual,) = JACOBIANS[method](lambda x: (x * ctx_ops.svm_fit(x, labels)[0]).sum(), (x,))
    torch.testing.assert_close(actual, ctx_ops.svm_fit(x, labels)[0].expand_as(x))
