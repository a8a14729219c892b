"""Image encoders published for timm."""

import dataclasses
import json
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from ctx_backbones.photos import PhotoBackbone
from ctx_backbones.preprocessing import Preprocessing, width_and_height
from ctx_backbones.weights import WithoutInitialization, loading, model_file
from ctx_core import CtxError
from ctx_core.storage import reading

FRAMING = {"squash": "squash", "border": "longest"}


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
            stated = config.get("pretrained_cfg", config)  # early exports have one level
            return config | {
                "architecture": config["architecture"],
                "pretrained_cfg": {key: stated[key] for key in ("input_size", "mean", "std")} | stated,
                "model_args": config.get("model_args") or {},
            }

    @cached_property
    def weights(self) -> Path:
        return model_file(self.source, "model.safetensors")

    @cached_property
    def preprocessing(self) -> Preprocessing:
        stated, arguments = self.config["pretrained_cfg"], self.config["model_args"]
        is_fixed = stated.get("fixed_input_size") and not arguments.get("dynamic_img_size")
        framing = FRAMING.get(stated.get("crop_mode"), "shortest")
        return Preprocessing(
            width_and_height(self.side or (is_fixed and arguments.get("img_size")) or stated["input_size"]),
            tuple(stated["mean"]),
            tuple(stated["std"]),
            stated.get("interpolation", "bicubic"),
            framing,
            stated.get("crop_pct") or 0.875,
            tuple(round(255 * value) for value in stated["mean"]) if framing == "longest" else (0, 0, 0),
        )

    @property
    def architecture(self) -> str:
        return json.dumps([self.config["architecture"], self.config["model_args"]], sort_keys=True)

    def network(self) -> nn.Module:
        pool = self.config.get("global_pool") or self.config["model_args"].get("global_pool")
        pooling = {"global_pool": pool} if pool else {}
        with loading(self.weights, "model"):
            try:
                model = self._create(pooling)
            except (RuntimeError, TypeError):  # the pooling was chosen after the layers were built
                model = self._create({})
            model.reset_classifier(0, **pooling)
        return model

    def _create(self, pooling: dict[str, str]) -> Any:
        """With its own head, so that timm loads strictly and no weight can be missing."""
        import timm

        known = {field.name for field in dataclasses.fields(timm.models.PretrainedCfg)}
        stated = {key: value for key, value in self.config["pretrained_cfg"].items() if key in known}
        stated |= {"file": str(self.weights), "custom_load": False, "label_offset": 0}
        arguments = self.config["model_args"] | pooling | ({"img_size": self.side} if self.side else {})
        if (classes := self.config.get("num_classes", arguments.get("num_classes"))) is not None:
            stated["num_classes"] = arguments["num_classes"] = classes  # `pretrained_cfg` may predate fine-tuning
        with WithoutInitialization():
            return timm.create_model(self.config["architecture"], True, pretrained_cfg_overlay=stated, **arguments)


def _default_repository(architecture: str) -> str:
    import timm

    config = timm.get_pretrained_cfg(architecture) if timm.is_model(architecture) else None
    if not (config and config.hf_hub_id):
        raise CtxError(f"timm has no pretrained model '{architecture}'. Give a name such as timm:resnet18.a1_in1k.")
    return config.hf_hub_id
