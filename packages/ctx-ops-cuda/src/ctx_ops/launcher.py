"""The one door to the compiled code: which tensors it can take, and the call itself."""

import functools

import torch
from torch import Tensor

from ctx_ops import _native

DTYPES = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}  # as Dtype in csrc/kernels.h
ISA, CPU_ENTRY = list(_native.CPU_ENTRIES.items())[-1]

_probe = functools.cache(_native.cuda_runs_on)


def _cuda_runs_on(device: int) -> bool:
    return _probe(device)


# What torch.compiler.assume_constant_result sets; calling that would import the compiler, which takes a second.
_cuda_runs_on._dynamo_marked_constant = True  # type: ignore[attr-defined]


def has_kernels(x: Tensor) -> bool:
    """Whether there is compiled code for this tensor's dtype and device."""
    return x.dtype in DTYPES and (x.is_cpu or (x.is_cuda and _cuda_runs_on(x.get_device())))


def launch(kernel: int, backward: bool, like: Tensor, fields: tuple[object, ...]) -> None:
    """Run a kernel in the dtype and on the device of `like`. `fields` fill its struct, the batch size first."""
    if fields[0] == 0:
        return
    if like.is_cpu:
        entry, device, stream = CPU_ENTRY, 0, 0
    else:
        entry, device = _native.CUDA_ENTRY, like.get_device()
        stream = torch._C._cuda_getCurrentRawStream(device)
    dtype, threads = DTYPES[like.dtype], torch.get_num_threads()
    if workspace_bytes := _native.launch(entry, kernel, dtype, backward, fields, threads, device, stream, 0):
        workspace = like.new_empty(workspace_bytes, dtype=torch.uint8)
        _native.launch(entry, kernel, dtype, backward, fields, threads, device, stream, workspace.data_ptr())


def build_info() -> dict[str, bool | str]:
    """What was compiled and what this machine can run. Without `cuda_available`, CUDA tensors take the reference."""
    return {
        "native": True,
        "isa": ISA,
        "cuda_built": bool(_native.CUDA_ENTRY),
        "cuda_available": torch.cuda.is_available() and _cuda_runs_on(torch.cuda.current_device()),
    }
