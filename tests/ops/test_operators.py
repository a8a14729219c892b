"""What all the kernels share: torch's operator contract, strides, threads, argument checks and the GPU's rules."""

import subprocess
import sys

import pytest
import torch

import ctx_ops

NAMES = ["standardize", "prototype_scores", "svm_fit", "margin_or", "inside", "clause_scores"]
DIFFERENTIABLE = [name for name in NAMES if name != "svm_fit"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def with_gradients(function, args):
    outputs = function(*args)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    leaves = [arg for arg in args if isinstance(arg, torch.Tensor) and arg.requires_grad]
    grads = torch.autograd.grad(sum(output.sin().sum() for output in outputs), leaves) if leaves else ()
    return [result.detach() for result in (*outputs, *grads)]


@pytest.mark.parametrize("on", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_opcheck(arguments, name, on):
    torch.library.opcheck(getattr(torch.ops.ctx, name), arguments(name, on, grad=True))


@pytest.mark.parametrize(
    ("on", "backend"), [("cpu", "aot_eager"), pytest.param("cuda", "inductor", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize("name", NAMES)
def test_compiles_into_one_graph(arguments, name, on, backend):
    function, args = getattr(ctx_ops, name), arguments(name, on, grad=True)
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    torch.testing.assert_close(with_gradients(compiled, args), with_gradients(function, args))


@pytest.mark.parametrize(("kind", "dynamic"), [(torch.tensor, False), (float, True)])
def test_a_changing_margin_causes_no_recompilation(kind, dynamic):
    torch.compiler.reset()
    logits = torch.randn(5, 3, requires_grad=True)
    compiled = torch.compile(ctx_ops.margin_or, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    compiled(logits, kind(8.0))
    with torch.compiler.set_stance("fail_on_recompile"):
        for margin in 6.5, 2.0:
            torch.testing.assert_close(compiled(logits, kind(margin)), ctx_ops.margin_or(logits, margin))


@pytest.mark.parametrize("layout", ["sliced", "transposed", "expanded"])
@pytest.mark.parametrize("name", NAMES)
def test_strided_input(device, arguments, name, layout):
    def rearranged(x):
        if not isinstance(x, torch.Tensor) or x.dim() < 2:
            return x
        if layout == "sliced":  # which also leaves it unaligned
            return torch.cat([x[..., :1], x], -1)[..., 1:]
        return x.mT.contiguous().mT if layout == "transposed" else x[:1].expand_as(x)

    function, args = getattr(ctx_ops, name), [rearranged(arg) for arg in arguments(name, device, grad=True)]
    dense = [arg.contiguous() if isinstance(arg, torch.Tensor) else arg for arg in args]
    torch.testing.assert_close(with_gradients(function, args), with_gradients(function, dense), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(65, 12, 2, 200), (1, 130, 150, 1030)])
@pytest.mark.parametrize("name", NAMES)
def test_threads_do_not_change_a_bit(arguments, name, shape):
    args, before, results = arguments(name, shape=shape, grad=True), torch.get_num_threads(), []
    for threads in 1, 3:
        torch.set_num_threads(threads)
        results.append(with_gradients(getattr(ctx_ops, name), args))
    torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_second_derivatives(arguments, name):
    args = arguments(name, grad=True)

    def penalty(function):
        output = function(*args)
        output = output[1] if isinstance(output, tuple) else output
        (grad,) = torch.autograd.grad(output.sin().sum(), args[0], create_graph=True)
        return torch.autograd.grad(grad.square().sum(), args[0])

    ours, expected = penalty(getattr(ctx_ops, name)), penalty(getattr(ctx_ops.reference, name))
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-3)


def test_function_transforms():
    logits = torch.randn(4, 3, requires_grad=True)
    (expected,) = torch.autograd.grad(ctx_ops.margin_or(logits, 1.0).sum(), logits)
    torch.testing.assert_close(torch.vmap(torch.func.grad(lambda row: ctx_ops.margin_or(row, 1.0)))(logits), expected)


@pytest.mark.parametrize("name", NAMES)
def test_float64_takes_the_reference(arguments, name):
    args = arguments(name, dtype=torch.float64)
    torch.testing.assert_close(getattr(ctx_ops, name)(*args), getattr(ctx_ops.reference, name)(*args), rtol=0, atol=0)
    with pytest.raises(ValueError, match=r"no kernel for torch\.float64"):
        getattr(torch.ops.ctx, name)(*args)


@pytest.mark.parametrize(
    ("name", "index", "bad", "message"),
    [
        ("standardize", 0, torch.zeros(8, 12), "support must be floating point"),
        ("standardize", 1, torch.zeros(3, 2, 13), "query must be"),
        ("standardize", 1, torch.zeros(3, 2, 12).half(), "query must be"),
        ("standardize", 1, torch.zeros(3, 2, 12, device="meta"), "query must be"),
        ("standardize", 2, torch.ones(3, 8), "mask must be torch.bool"),
        ("prototype_scores", 1, torch.zeros(3, 8).int(), "labels must be torch.int64"),
        ("prototype_scores", 1, torch.zeros(3, 7).long(), r"labels must be torch.int64 \[3, 8\]"),
        ("prototype_scores", 3, 0, "at least one class"),
        ("svm_fit", 2, 0.0, "c must be positive"),
        ("margin_or", 0, torch.zeros(3).long(), "logits must be floating point"),
        ("margin_or", 1, torch.zeros(3), "margin must be a number"),
        ("inside", 1, torch.zeros(5, 11).bool(), r"sets must be torch.bool \[H,12\]"),
        ("clause_scores", 3, torch.zeros(2).long(), "clauses must be"),
    ],
)
def test_bad_arguments_are_named(arguments, name, index, bad, message):
    args = list(arguments(name))
    args[index] = bad
    for function in getattr(ctx_ops, name), getattr(torch.ops.ctx, name):
        with pytest.raises(ValueError, match=message):
            function(*args)


def test_first_use_does_not_import_the_compiler():
    script = (
        "import sys, torch, ctx_ops; ctx_ops.margin_or(torch.ones(2, requires_grad=True), 1.0).backward();"
        "assert ctx_ops.build_info()['native'] and 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_side_streams_and_graphs_give_the_same_bits(arguments, name, dtype):
    function, stream, graph = getattr(ctx_ops, name), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        args = arguments(name, "cuda", (300, 14, 2, 1024), grad=True, dtype=dtype)
        fresh = torch.randn_like(args[0])
        with_gradients(function, args)
        with torch.cuda.graph(graph, stream=stream):
            captured = with_gradients(function, args)
        torch.cuda._sleep(20_000_000)  # a kernel on any other stream would now run ahead of the copy
        args[0].detach().copy_(fresh)
        eager = with_gradients(function, args)
        graph.replay()
    stream.synchronize()
    torch.testing.assert_close(captured, eager, rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_huge_input_past_two_to_the_31_elements(arguments, name):
    """A small batch, repeated, must end with the results that it has alone."""
    if torch.cuda.mem_get_info()[0] < 40 << 30:
        pytest.skip("needs 40 GB of GPU memory")
    small = arguments(name, "cuda", (4, 16, 2, 1024), grad=True, dtype=torch.bfloat16)
    small = [arg.detach() if isinstance(arg, torch.Tensor) and arg.dim() == 0 else arg for arg in small]
    copies = 2**31 // small[0].numel() + 2
    huge = [
        arg.detach().repeat(copies, *[1] * (arg.dim() - 1)).requires_grad_(arg.requires_grad)
        if isinstance(arg, torch.Tensor) and arg.shape[:1] == (4,)
        else arg
        for arg in small
    ]
    ends = [result[-4:].clone() for result in with_gradients(getattr(ctx_ops, name), huge)]
    del huge
    torch.cuda.empty_cache()
    torch.testing.assert_close(ends, with_gradients(getattr(ctx_ops, name), small), rtol=2e-2, atol=2e-2)
