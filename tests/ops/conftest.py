"""Every kernel test runs on each instruction set, on the CUDA source through a host shim, and on a GPU if present."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest
import torch

import ctx_ops
from ctx_ops import _native, launcher

SHIM = Path(__file__).parent / "cuda_shim"
SOURCES = Path(__file__).parents[2] / "packages" / "ctx-ops-cuda" / "csrc"
TOLERANCES = {torch.float32: 3e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "kernels.so"
    flags = ["-std=c++17", "-Og", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{SHIM}", f"-I{SOURCES}"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, SHIM / "kernels.cpp", "-o", library], check=True)
    return ctypes.CDLL(library)


@pytest.fixture(scope="module", params=[*_native.CPU_ENTRIES, "host_shim", pytest.param("cuda", marks=pytest.mark.gpu)])
def back_end(request):
    return request.param


@pytest.fixture(scope="module")
def device(back_end):
    return "cuda" if back_end == "cuda" else "cpu"


@pytest.fixture(autouse=True)
def point_launcher_at_back_end(request, monkeypatch):
    back_end = request.getfixturevalue("back_end") if "back_end" in request.fixturenames else None
    if back_end == "cuda":
        assert ctx_ops.build_info()["cuda_available"], "there is a GPU, but the kernels were not built for it"
    elif back_end == "host_shim":
        entry = ctypes.cast(request.getfixturevalue("shim").entry, ctypes.c_void_p)
        monkeypatch.setattr(launcher, "CPU_ENTRY", entry.value)
    elif back_end:
        monkeypatch.setattr(launcher, "CPU_ENTRY", _native.CPU_ENTRIES[back_end])


@pytest.fixture(params=TOLERANCES, ids=lambda dtype: str(dtype).removeprefix("torch."))
def dtype(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded_and_poisoned():
    """In deterministic mode torch fills new tensors with NaN, so an output that a kernel skips cannot pass."""
    torch.manual_seed(0)
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    yield
    torch._C._set_deterministic_algorithms(False)


@pytest.fixture(scope="session")
def episodes():
    """Makes (support, labels, query). Labels cycle through the classes, in a different order in each episode."""

    def make(batch, supports, queries, width, classes=2, padding=0, dtype=torch.float32):
        labels = torch.cat([torch.arange(supports - padding) % classes, torch.full((padding,), -1)])
        labels = labels[torch.rand(batch, supports).argsort()]
        return torch.randn(batch, supports, width).to(dtype), labels, torch.randn(batch, queries, width).to(dtype)

    return make


@pytest.fixture
def arguments(episodes):
    def make(name, on="cpu", shape=(3, 8, 2, 12), grad=False, dtype=torch.float32):
        support, labels, query = (x.to(on) for x in episodes(*shape, classes=2, padding=1, dtype=dtype))
        support.requires_grad_(grad and name != "svm_fit"), query.requires_grad_(grad)
        margin, scale = torch.tensor(2.0, device=on), torch.tensor(5.0, device=on, requires_grad=grad)
        return {
            "standardize": (support, query, labels >= 0),
            "prototype_scores": (support, labels, query, 2, True),
            "svm_fit": (support, labels, 1.0),
            "margin_or": (support, margin),
            "inside": (support, torch.rand(5, shape[3], device=on) < 0.5),
            "clause_scores": (support, labels, query, torch.tensor([[1, -1], [0, 1]], device=on), margin, scale),
        }[name]

    return make


def _results(function, args, convert):
    """Outputs, then the gradients of the floating-point arguments, as float64 on the CPU."""
    args = [convert(arg).detach() if isinstance(arg, torch.Tensor) else arg for arg in args]
    leaves = [arg.requires_grad_() for arg in args if isinstance(arg, torch.Tensor) and arg.is_floating_point()]
    outputs = function(*args)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    assert all((output.dtype, output.device) == (args[0].dtype, args[0].device) for output in outputs)
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(output.shape, generator=generator).bfloat16().to(output) for output in outputs]
    grads = torch.autograd.grad(outputs, leaves, weights, materialize_grads=True)
    return [result.detach().cpu().double() for result in (*outputs, *grads)]


@pytest.fixture(scope="module")
def agrees(device):
    """Asserts that a kernel's values and gradients are those of the reference in float64."""

    def check(name, *args, slack=1):
        actual = _results(getattr(ctx_ops, name), args, lambda x: x.to(device))
        expected = _results(
            getattr(ctx_ops.reference, name), args, lambda x: x.double() if x.is_floating_point() else x
        )
        tolerance = slack * TOLERANCES[args[0].dtype]
        for ours, exact in zip(actual, expected, strict=True):
            typical = exact[exact.isfinite()].abs().mean().nan_to_num().clamp(min=0.1).item()
            torch.testing.assert_close(ours, exact, rtol=tolerance, atol=tolerance * typical)

    return check
