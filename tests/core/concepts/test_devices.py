import pytest
import torch
from torch.overrides import TorchFunctionMode

import ctx_core
import ctx_logic


class OnDevice(torch.Tensor):
    """Stands in for a tensor on a device without float64, such as Apple's MPS."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        assert getattr(result, "dtype", None) != torch.float64, f"{function.__name__} asks for float64"
        return result


class MovesToDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        moved = function is torch.Tensor.to and any(isinstance(arg, torch.device) for arg in args)
        return result.as_subclass(OnDevice) if moved else result


@pytest.mark.parametrize("kind", ["concept", "classes", "folder", "rule", "rule over classes"])
def test_predict_asks_the_device_for_no_float64(photos, kind):
    rings = ctx_core.learn(photos / "rings", photos / "dots", backbone="pixels")
    classes = ctx_core.learn(classes={name: photos / name for name in ("dots", "crosses")}, backbone="pixels")
    source = {
        "concept": rings,
        "classes": classes,
        "folder": {"rings": rings, "classes": classes},
        "rule": ctx_logic.combine({"rings": rings, "classes": classes}, "rings or not dots"),
        "rule over classes": ctx_logic.combine(classes, "not dots"),
    }[kind]
    expected = list(ctx_core.predict(source, photos, device="cpu"))
    with MovesToDevice():
        assert list(ctx_core.predict(source, photos, device="cpu")) == expected
