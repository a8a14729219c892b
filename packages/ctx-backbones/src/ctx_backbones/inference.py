"""Rewrites a frozen network into one that computes the same features with less work."""

from torch import nn

from ctx_backbones.fused_resnet import fused_resnet
from ctx_backbones.fused_vit import PackedLinear, fuse_blocks
from ctx_core import Runtime


def rewrite(module: nn.Module, runtime: Runtime) -> nn.Module:
    """Changes `module` in place. It must then be called under `runtime.autocast()`."""
    packs = runtime.device.type == "cpu" and runtime.precision in ("bf16", "int16")
    if packs and type(module).__name__ == "VisionTransformer":
        fuse_blocks(module, runtime)
    for name, child in module.named_children():
        if type(child).__name__ == "ModifiedResNet":
            setattr(module, name, fused_resnet(child, runtime))
        elif packs and type(child) is nn.Linear:
            setattr(module, name, PackedLinear(child.weight, child.bias, runtime))
        else:
            rewrite(child, runtime)
    for name, parameter in module.named_parameters(recurse=False):
        is_product = isinstance(module, nn.Linear | nn.Conv2d) or name.startswith("in_proj")
        if is_product:  # autocast would convert these on every call
            parameter.data = parameter.data.to(runtime.dtype)
    return module
