"""The one door to the compiled code: which tensors it can take, and the call itself."""

import functools
import os

import torch
from torch import Tensor

from ctx_ops import _native, internals

DTYPES = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}  # as Dtype in csrc/kernels.h
# The variable that holds torch to an instruction set, such as avx2, holds these kernels to it too, without extensions.
_HELD_TO = os.environ.get("ATEN_CPU_CAPABILITY", "").replace("default", "baseline")
ISA = _HELD_TO if _HELD_TO in _native.CPU_ENTRIES else list(_native.CPU_ENTRIES)[-1]
CPU_ENTRY = _native.CPU_ENTRIES[ISA]
_EXTENSIONS = set() if ISA == _HELD_TO else _native.CPU_EXTENSIONS
VNNI, AMX = f"{ISA} vnni" in _EXTENSIONS, f"{ISA} amx" in _EXTENSIONS

_probe = functools.cache(_native.cuda_runs_on)


@internals.constant_result
def _cuda_runs_on(device: int) -> bool:
    return _probe(device)


def cpu_precision() -> str:
    """The precision in which this processor multiplies matrices fastest: bf16, int16 or fp32."""
    return "bf16" if f"{ISA} bf16" in _EXTENSIONS else "fp32" if ISA == "baseline" else "int16"


def has_kernels(x: Tensor) -> bool:
    """Whether there is compiled code for this tensor's dtype and device."""
    return x.dtype in DTYPES and (x.is_cpu or (x.is_cuda and _cuda_runs_on(x.get_device())))


def launch(kernel: int, backward: bool, like: Tensor, fields: tuple[object, ...]) -> None:
    """Run a kernel in the dtype and on the device of `like`. `fields` fill its struct, the batch size first."""
    if fields[0] == 0:
        return
    if like.is_cpu:
        entry, device, stream = CPU_ENTRY, -1, 0
    else:
        entry, device = _native.CUDA_ENTRY, like.get_device()
        stream = internals.cuda_stream(device)
    dtype, threads = DTYPES[like.dtype], torch.get_num_threads()
    if workspace_bytes := _native.launch(entry, kernel, dtype, backward, fields, threads, device, stream, 0):
        workspace = like.new_empty(workspace_bytes, dtype=torch.uint8)
        _native.launch(entry, kernel, dtype, backward, fields, threads, device, stream, workspace.data_ptr())


def check_labels(labels: Tensor, n_classes: int, sides: bool = False) -> None:
    """What a launch on the CPU does first, for calls that take the reference. No other device is read."""
    if labels.is_cpu and not torch.compiler.is_dynamo_compiling():
        dense = torch.func.debug_unwrap(labels.clone())  # under vmap, the labels of every call
        if type(dense) is Tensor:  # a traced one has no values
            _native.check_labels(dense.data_ptr(), dense.numel(), n_classes, sides)


def build_info() -> dict[str, bool | str]:
    """What was compiled and what this machine can run. Without `cuda_available`, CUDA tensors take the reference."""
    return {
        "native": True,
        "isa": ISA,
        "cuda_built": bool(_native.CUDA_ENTRY),
        "cuda_available": torch.cuda.is_available() and _cuda_runs_on(torch.cuda.current_device()),
    }
