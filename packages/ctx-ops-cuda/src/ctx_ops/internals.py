"""Every use of torch's private names. Each has a slower public stand-in, for a torch that lacks it."""

import sys
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional as F

Function = TypeVar("Function", bound=Callable[..., Any])


def _private(name: str, stand_in: Any = None) -> Any:
    try:
        return attrgetter(name)(torch)
    except AttributeError:
        return stand_in


class _Untransformable(torch.autograd.Function):
    """It has no `setup_context`, so torch.func refuses it."""

    @staticmethod
    def forward(ctx: Any) -> None:
        pass


def _refuses_old_functions() -> bool:
    if torch.compiler.is_dynamo_compiling():
        return True  # unknown, and the reference is right either way
    try:
        _Untransformable.apply()
    except RuntimeError:
        return True
    return False


def _has_address(x: Tensor) -> bool:
    try:
        x.data_ptr()
    except RuntimeError:
        return False
    return True


_in_torch_func = _private("_C._are_functorch_transforms_active", _refuses_old_functions)
_counts_dual_levels = hasattr(forward_ad, "_current_level")
_dispatch_modes = _private("_C._len_torch_dispatch_stack", lambda: 1)  # so every call goes through the dispatcher
_is_jit_tracing = _private("_C._is_tracing", torch.jit.is_tracing)

has_storage: Callable[[Tensor], bool] = _private("_C._has_storage", _has_address)
cuda_stream: Callable[[int], int] = _private(
    "_C._cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
)


def is_transformed(args: Sequence[Any]) -> bool:
    """Whether a call is under vmap, torch.func or forward-mode differentiation."""
    if _in_torch_func():
        return True
    if _counts_dual_levels:
        return forward_ad._current_level >= 0
    return any(isinstance(arg, Tensor) and forward_ad.unpack_dual(arg).tangent is not None for arg in args)


def is_watched() -> bool:
    """Whether a compiler, a tracer or a dispatch mode may want to see each operator."""
    return torch.compiler.is_dynamo_compiling() or _dispatch_modes() > 0 or _is_jit_tracing()


def constant_result(function: Function) -> Function:
    """`torch.compiler.assume_constant_result`, without the second that importing the compiler takes.

    A torch that ignores the mark only breaks its graph at the call.
    """
    if "torch._dynamo" in sys.modules:
        return torch.compiler.assume_constant_result(function)
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


_onednn_has_bf16 = _private("ops.mkldnn._is_mkldnn_bf16_supported")
_pack_linear = _private("ops.mkldnn._reorder_linear_weight")
_linear = _private("ops.mkldnn._linear_pointwise")
_pack_convolution = _private("ops.mkldnn._reorder_convolution_weight")
_convolve = _private("ops.mkldnn._convolution_pointwise")
_convolve_into = _private("ops.mkldnn._convolution_pointwise_.binary")


def _packs(weight: Tensor) -> bool:
    """Whether oneDNN can take this weight in its own layout, and fuse what follows the product into it."""
    needed = _onednn_has_bf16, _pack_linear, _linear, _pack_convolution, _convolve, _convolve_into
    if not (weight.is_cpu and torch.backends.mkldnn.is_available() and all(op is not None for op in needed)):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(_onednn_has_bf16())
    return weight.dtype == torch.float32 and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def frozen_linear(weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """x -> x W' + b, or its GELU, in the weight's dtype, with the weight laid out once instead of on every call."""
    if not _packs(weight):
        return lambda x: (F.gelu if gelu else torch.positive)(F.linear(x.to(weight.dtype), weight, bias))
    packed, activation, algorithm = _pack_linear(weight, 1024), *(("gelu", "none") if gelu else ("none", ""))
    return lambda x: _linear(x.to(weight.dtype), packed, bias, activation, [], algorithm)


def frozen_convolution(conv: torch.nn.Conv2d, dtype: torch.dtype, relu: bool) -> Callable[..., Tensor]:
    """(x, shortcut=None) -> relu(conv(x) + shortcut), channels last. A shortcut implies `relu`, and is overwritten."""
    assert conv.bias is not None
    weight = conv.weight.data.to(dtype, memory_format=torch.channels_last)
    bias = conv.bias.data  # stays fp32: rounding it would shift every pixel the same way
    padding, stride, dilation, groups = geometry = conv.padding, conv.stride, conv.dilation, conv.groups
    packed: dict[torch.Size, Tensor] = {}  # the best layout depends on the input's shape

    def plain(x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            x = F.conv2d(x.to(dtype), weight, None, stride, padding, dilation, groups).add_(bias[:, None, None])
        if shortcut is not None:
            return x.add_(shortcut).relu_()
        return x.relu_() if relu else x

    def fused(x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        x = x.to(dtype)
        if x.shape not in packed:
            packed[x.shape] = _pack_convolution(weight, *geometry, x.shape)
        if shortcut is None:
            return _convolve(x, packed[x.shape], bias, *geometry, "relu" if relu else "none", [], "")
        rounded = bias.to(dtype)  # the fused sum insists
        return _convolve_into(shortcut, x, packed[x.shape], rounded, *geometry, "add", 1.0, "relu", [], "")

    return fused if _packs(weight) else plain
