"""The CPU's own kernels, on each instruction set, with and without its integer dot product."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

import ctx_ops
from ctx_ops import Int16Matrix, Int16Products, _native, launcher

VARIANTS = [*_native.CPU_ENTRIES, *(name for name in sorted(_native.CPU_EXTENSIONS) if name.endswith("vnni"))]


@pytest.fixture(scope="module", autouse=True, params=VARIANTS)
def variant(request):
    isa, *vnni = request.param.split()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "CPU_ENTRY", _native.CPU_ENTRIES[isa])
        patch.setattr(launcher, "VNNI", bool(vnni))
        yield


def assert_within_rounding(product, x, matrix):
    x, matrix = x.double(), matrix.double()
    bound = 2e-4 * x.norm(dim=-1, keepdim=True) * matrix.norm(dim=0)
    assert product.shape == (x @ matrix).shape and ((product - x @ matrix).abs() <= bound).all()


@settings(max_examples=40)
@given(st.integers(0, 20), st.integers(0, 150), st.integers(0, 150), st.integers(-15, 15), st.integers(-15, 15))
def test_any_shape_and_scale(rows, depth, width, left, right):
    x, matrix = torch.randn(rows, depth) * 10.0**left, torch.randn(depth, width) * 10.0**right
    assert_within_rounding(Int16Matrix(matrix).product(x), x, matrix)


def test_it_is_more_exact_than_bf16():
    x, matrix = torch.randn(2, 300, 3072), torch.randn(3072, 70)
    exact = x.double() @ matrix.double()
    in_bf16 = x.bfloat16().double() @ matrix.bfloat16().double()
    assert (Int16Matrix(matrix).product(x) - exact).norm() < (in_bf16 - exact).norm() / 4


@pytest.mark.parametrize("depth", [1, 2, 3, 768, 16384])
@pytest.mark.parametrize("size", [1e-25, 1, 1e25])
def test_parallel_vectors_do_not_overflow(depth, size):
    x = torch.stack([torch.ones(depth), -torch.ones(depth), torch.randn(depth), torch.eye(1, depth)[0]])
    torch.testing.assert_close(Int16Matrix(x.T / size).product(x * size), x @ x.T, rtol=0.01, atol=0.01 * depth**0.5)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_value_spoils_only_its_row_or_column(bad):
    x, matrix = torch.randn(8, 40), torch.randn(40, 20)
    x[2, 5], matrix[7, 3] = bad, bad
    assert torch.equal(Int16Matrix(matrix).product(x).isfinite(), (x @ matrix).isfinite())


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("gelu", F.gelu),
        ("gelu_tanh", lambda x: F.gelu(x, approximate="tanh")),
        ("quick_gelu", lambda x: x * (1.702 * x).sigmoid()),
    ],
)
def test_activations(name, function):
    bias = torch.cat([torch.linspace(-12, 12, 2001), torch.tensor([-1e4, 1e4])])
    result = Int16Matrix(torch.zeros(1, len(bias))).product(torch.zeros(1), bias, name)
    torch.testing.assert_close(result, function(bias), rtol=1e-6, atol=3e-5)


def test_threads_and_other_rows_change_no_bit():
    x, matrix, threads = torch.randn(700, 1500), torch.randn(1500, 200), torch.get_num_threads()
    alone = Int16Matrix(matrix).product(x[5])
    try:
        torch.set_num_threads(3)
        assert torch.equal(Int16Matrix(matrix).product(x)[5], alone)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("x", [torch.ones(2, 5), torch.ones(2, 4).double(), torch.ones(2, 4, device="meta")])
def test_a_wrong_operand_is_refused(x):
    with pytest.raises(ValueError, match="expected float32"):
        Int16Matrix(torch.ones(4, 3)).product(x)


@pytest.mark.parametrize("bias", [True, False])
def test_linear_layers_and_their_gradients(bias):
    layer, x = torch.nn.Linear(130, 150, bias), torch.randn(7, 11, 130, requires_grad=True)
    weights, leaves = torch.randn(7, 11, 150), [x, *layer.parameters()]
    exact = layer(x)
    with Int16Products():
        rounded = layer(x)
    assert not torch.equal(rounded, exact)
    ours, theirs = ((out, *torch.autograd.grad(out.mul_(2), leaves, weights)) for out in (rounded, exact))
    for a, b in zip(ours, theirs, strict=True):
        assert (a - b).norm() < 3e-4 * b.norm()


def test_small_layers_and_other_dtypes_are_left_alone():
    for x, weight in [(torch.randn(4, 200), torch.randn(200, 200)), torch.randn(2, 200, 200).double()]:
        with Int16Products():
            inside = F.linear(x, weight)
        assert torch.equal(inside, F.linear(x, weight))


@settings(max_examples=25)
@given(st.integers(0, 3), st.integers(1, 200), st.integers(1, 3), st.integers(1, 80), st.sampled_from([0.1, 1, 4]))
def test_attention(batch, tokens, heads, depth, spread):
    qkv = spread * torch.randn(batch, tokens, 3 * heads * depth)
    for dtype, tolerance in [(torch.float32, 1e-4), (torch.bfloat16, 1e-2)]:
        q, k, v = qkv.to(dtype).double().unflatten(2, (3, heads, depth)).permute(2, 0, 3, 1, 4)
        exact = ((q @ k.mT / depth**0.5).softmax(-1) @ v).transpose(1, 2).flatten(2)
        ours = ctx_ops.self_attention(qkv.to(dtype), heads)
        torch.testing.assert_close(ours.double(), exact, rtol=tolerance, atol=tolerance)


def test_attention_keeps_a_gradient_that_is_asked_for():
    assert ctx_ops.self_attention(torch.randn(1, 4, 12, requires_grad=True), 2).requires_grad


def test_second_derivatives_and_batched_gradients_still_work():
    layer, x = torch.nn.Linear(128, 128), torch.randn(64, 128, requires_grad=True)

    def derivatives(out):
        [batched] = torch.autograd.grad(out, x, torch.ones(2, 64, 128), retain_graph=True, is_grads_batched=True)
        [slope] = torch.autograd.grad(out.square().sum(), x, create_graph=True)
        return batched, *torch.autograd.grad(slope.square().sum(), layer.weight)

    with Int16Products():
        rounded = layer(x)
    for ours, exact in zip(derivatives(rounded), derivatives(layer(x)), strict=True):
        assert (ours - exact).norm() < 1e-3 * exact.norm()
