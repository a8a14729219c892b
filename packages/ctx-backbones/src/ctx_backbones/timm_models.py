"""Image encoders published for timm."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from ctx_backbones.photos import PhotoBackbone, Preprocessing
from ctx_backbones.weights import WithoutInitialization, model_file
from ctx_core.errors import CtxError
from ctx_core.storage import reading

FRAMING = {"center": "shortest", "squash": "squash", "border": "longest"}


class Timm(PhotoBackbone):
    """`source` is a timm name, a hub repository or a folder. `side` runs a Transformer at another resolution."""

    def __init__(self, source: str, side: int | None = None) -> None:
        self.source, self.side = source.removeprefix("hf-hub:").removeprefix("local-dir:"), side
        if Path(self.source).is_dir():
            self.name = f"timm:{Path(self.source).resolve()}"
        elif "/" not in self.source:
            self.source = f"timm/{source}" if "." in source else _default_repository(source)

    @cached_property
    def config(self) -> dict[str, Any]:
        with reading(path := model_file(self.source, "config.json"), "model configuration"):
            config = json.loads(path.read_bytes())
            return {key: config[key] for key in ("architecture", "pretrained_cfg")} | config

    @cached_property
    def weights(self) -> Path:
        return model_file(self.source, "model.safetensors")

    @cached_property
    def preprocessing(self) -> Preprocessing:
        stated = self.config["pretrained_cfg"]
        return Preprocessing(
            self.side or stated["input_size"][-1],
            tuple(stated["mean"]),
            tuple(stated["std"]),
            stated.get("interpolation", "bicubic"),
            FRAMING[stated.get("crop_mode", "center")],
            min(1.0, stated.get("crop_pct", 0.875)),
        )

    @property
    def architecture(self) -> str:
        return json.dumps([self.config["architecture"], self.config.get("model_args", {})], sort_keys=True)

    def network(self) -> nn.Module:
        import timm

        arguments = self.config.get("model_args", {}) | ({"img_size": self.side} if self.side else {})
        stated = self.config["pretrained_cfg"] | {"file": str(self.weights), "custom_load": False}
        with reading(self.weights, "model"), WithoutInitialization():
            # With its own head, so that timm loads strictly and no weight can be missing.
            model = timm.create_model(self.config["architecture"], True, pretrained_cfg_overlay=stated, **arguments)
        model.reset_classifier(0)
        return model


def _default_repository(architecture: str) -> str:
    import timm

    config = timm.get_pretrained_cfg(architecture) if timm.is_model(architecture) else None
    if not (config and config.hf_hub_id):
        raise CtxError(f"timm has no pretrained model '{architecture}'. Give a name such as timm:resnet18.a1_in1k.")
    return config.hf_hub_id
