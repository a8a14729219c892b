"""Where and in which precision networks run."""

import ctypes
import functools
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

import ctx_ops
from ctx_core import distributed
from ctx_core.errors import CtxError, unknown_name

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int16": torch.float32}


@dataclass(frozen=True)
class Runtime:
    """Precision applies to encoders and Transformers. Features, statistics and scores are always fp32."""

    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Runtime":
        """`auto` is a GPU if there is one, and the precision in which the hardware multiplies fastest."""
        chosen = _device(device)
        if precision == "auto":
            precision = _fastest_precision(chosen)
        if precision not in DTYPES:
            raise unknown_name("`precision`", precision, ["auto", *DTYPES])
        if precision == "int16" and chosen.type != "cpu":
            raise CtxError(f"`precision` int16 is for a CPU, not {chosen}.")
        return cls(chosen, precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def autocast(self) -> AbstractContextManager[object]:
        """In int16, only large linear layers are rounded: all else, their inputs and outputs too, is fp32."""
        if self.precision == "int16":
            return ctx_ops.Int16Products()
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


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cpu":
        return ctx_ops.cpu_precision()
    return "bf16" if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"


@functools.cache
def keep_freed_memory() -> None:
    """Stops glibc from handing each large activation back to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 1 << 30), (top_pad, 64 << 20), (mmap_threshold, 32 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
