"""The public stand-ins for torch's private names."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ctx_ops
from ctx_ops import internals, launcher

WITHOUT_PRIVATE_NAMES = """
import sys, types, pytest, torch
from torch.autograd import forward_ad

with pytest.MonkeyPatch.context() as patch:  # only while ctx_ops is imported, since torch itself needs them
    for name in "_are_functorch_transforms_active _len_torch_dispatch_stack _is_tracing _has_storage".split():
        patch.delattr(torch._C, name)
    patch.delattr(forward_ad, "_current_level")
    patch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    patch.setattr(torch.ops, "mkldnn", types.SimpleNamespace())
    patch.delattr(torch._C, "_cuda_getCurrentRawStream", raising=False)
    from ctx_ops import internals

assert internals._linear is None and internals._in_torch_func is internals._refuses_old_functions
torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=7 + device)
assert internals.cuda_stream(1) == 8
sys.exit(pytest.main(sys.argv[1:]))
"""


def test_everything_works_without_the_private_names():
    here = Path(__file__).parent
    files = [here / f"test_{name}.py" for name in ("transforms", "labels", "internals", "operators")]
    chosen = "not (without_the_private or cuda or gpu or shim or opcheck or threads or first_use or compiled)"
    command = [sys.executable, "-c", WITHOUT_PRIVATE_NAMES, *files, "-qk", chosen, "-p", "no:cacheprovider"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def test_no_other_module_uses_one():
    private = re.compile(r"\b(torch|forward_ad)(\.\w+)*\._(?!_)|from torch\S* import .*\b_\w|\._dynamo")
    sources = Path(__file__).parents[2].glob("packages/*/src/**/*.py")
    assert [path.name for path in sources if private.search(path.read_text())] == ["internals.py"]


@pytest.mark.parametrize("compiler_imported", [True, False])
def test_a_constant_result_is_not_traced(compiler_imported, monkeypatch):
    def opaque():
        return len(Path(__file__).read_bytes()[:3])

    compiled = torch.compile(lambda x: x * opaque(), backend="eager", fullgraph=True)
    with monkeypatch.context() as patch:
        if not compiler_imported:
            patch.delitem(sys.modules, "torch._dynamo")
        internals.constant_result(opaque)
    assert compiled(torch.ones(())) == 3


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 3e-2)])
@torch.no_grad()
def test_frozen_layers(dtype, tolerance):
    linear, conv = torch.nn.Linear(8, 4), torch.nn.Conv2d(4, 6, 3, stride=2, padding=1, dilation=2, groups=2)
    x = torch.randn(2, 4, 8, 8).contiguous(memory_format=torch.channels_last)
    shortcut = torch.randn_like(conv(x))
    actual = (
        ctx_ops.frozen_linear(linear.weight.to(dtype), linear.bias.to(dtype))(x),
        ctx_ops.frozen_convolution(conv, dtype, relu=False)(x),
        ctx_ops.frozen_convolution(conv, dtype, relu=True)(x),
        ctx_ops.frozen_convolution(conv, dtype, relu=True)(x, shortcut.to(dtype, copy=True)),
    )
    expected = linear(x), conv(x), conv(x).relu(), (conv(x) + shortcut).relu()
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance, check_dtype=False)


def test_the_precision_follows_the_processor():
    assert (ctx_ops.cpu_precision() == "bf16") == (launcher.ISA == "avx512" and torch.cpu._is_avx512_bf16_supported())


@pytest.mark.skipif("avx2" not in ctx_ops._native.CPU_ENTRIES, reason="needs AVX2")
def test_the_kernels_keep_to_the_instruction_set_that_torch_is_held_to(monkeypatch):
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "avx2")
    code = "from ctx_ops import launcher as l; print(l.ISA, l.VNNI, l.cpu_precision())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["avx2", "False", "int16"]
