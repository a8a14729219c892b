"""Where and in which precision networks run."""

import ctypes
import functools
import platform
from dataclasses import dataclass

import torch

import ctx_ops
from ctx_core import distributed
from ctx_core.errors import CtxError, unknown_name

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    """Precision applies to encoders and Transformers. Features, statistics and scores are always fp32."""

    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Runtime":
        """`auto` is a GPU if there is one, and bf16 where the hardware computes in it."""
        chosen = _device(device)
        if precision == "auto":
            precision = "bf16" if _has_bf16(chosen) else "fp32"
        if precision not in DTYPES:
            raise unknown_name("`precision`", precision, ["auto", *DTYPES])
        return cls(chosen, precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.precision != "fp32", cache_enabled=False)


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(f"cuda:{distributed.local_rank()}" if name == "cuda" else name)
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].partition(". ")[0]
        raise CtxError(f"`device` {name} cannot be used ({reason}). Try `device='cpu'`.") from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and ctx_ops.cpu_has_bf16()


@functools.cache
def keep_freed_memory() -> None:
    """Stops glibc from handing each large activation back to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 1 << 30), (top_pad, 64 << 20), (mmap_threshold, 32 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
