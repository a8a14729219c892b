"""Image and text encoders published for open_clip."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ctx_backbones.clip_tokens import load_tokenizer, tokenizer_files
from ctx_backbones.photos import PhotoBackbone
from ctx_backbones.preprocessing import Preprocessing, width_and_height
from ctx_backbones.weights import WithoutInitialization, loading, model_file, read_weights
from ctx_backbones.windows import WindowPool, pinned_layout
from ctx_core import Backbone, CtxError, RegionLayout, Runtime, progress
from ctx_core.storage import reading

CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
CLIP_STD = (0.26862954, 0.26130258, 0.27577711)
TOKENS_PER_BATCH = 2048


class OpenClip(PhotoBackbone):
    """`source` is a hub repository or a folder, with `open_clip_config.json` and `open_clip_model.safetensors`."""

    has_text = True

    def __init__(self, source: str, cheaper: str | None = None) -> None:
        self.source, self.cheaper = source.removeprefix("hf-hub:").removeprefix("local-dir:"), cheaper
        if Path(self.source).is_dir():
            self.name = f"open_clip:{Path(self.source).resolve()}"
        elif "/" not in self.source:
            raise CtxError(
                f"open_clip:{source} names no weights. Give a folder or a hub repository, "
                "such as open_clip:timm/vit_base_patch32_clip_224.openai."
            )

    @cached_property
    def config_path(self) -> Path:
        return model_file(self.source, "open_clip_config.json")

    @cached_property
    def config(self) -> dict[str, Any]:
        with reading(self.config_path, "model configuration"):
            config = json.loads(self.config_path.read_bytes())
            model = config["model_cfg"]
            stated = {key: value for key, value in config.get("preprocess_cfg", {}).items() if value is not None}
            text = model.get("text_cfg") or model["multimodal_cfg"]
            return model | {"preprocess_cfg": stated, "vision_cfg": model["vision_cfg"], "text_cfg": text}

    @cached_property
    def weights(self) -> Path:
        return model_file(
            self.source, "open_clip_model.safetensors", lambda: tokenizer_files(self.source, self.config["text_cfg"])
        )

    @cached_property
    def preprocessing(self) -> Preprocessing:
        stated = self.config["preprocess_cfg"]
        return Preprocessing(
            width_and_height(self.config["vision_cfg"].get("image_size", 224)),
            _each_channel(stated.get("mean", CLIP_MEAN)),
            _each_channel(stated.get("std", CLIP_STD)),
            stated.get("interpolation", "bicubic"),
            stated.get("resize_mode", "shortest"),
            fill=_each_channel(stated.get("fill_color", 0)),
        )

    @property
    def architecture(self) -> str:
        return json.dumps([self.config["vision_cfg"], self.config.get("quick_gelu", False)], sort_keys=True)

    def network(self) -> nn.Module:
        if "multimodal_cfg" in self.config:
            return ImageTower(self._load(lambda name: not name.startswith("text")))
        return self._load(lambda name: name.startswith("visual.")).visual

    def region_layout(self) -> RegionLayout | None:
        return self._layout

    def region_module(self) -> nn.Module:
        assert self._layout is not None
        module: Any = self.module()
        module.network.trunk.attn_pool = WindowPool(module.network.trunk.attn_pool, self._layout.boxes)
        return module

    def glance(self) -> Backbone | None:
        return Glance(self.cheaper) if self.cheaper else None

    def encode_text(self, texts: Sequence[str], runtime: Runtime) -> Tensor:
        tokens, model = self._tokenizer(list(texts)), self._text_model.to(runtime.device)
        # A causal tower that reads its result at the end mark never sees the padding, so cutting it is exact.
        causal = getattr(model, "attn_mask", None) is not None and model.text_pool_type == "argmax"
        lengths = tokens.argmax(1) + 1 if causal else torch.full((len(tokens),), tokens.shape[1])
        features = torch.empty(len(tokens), self.config["embed_dim"])
        with progress.track("Encoding text", len(tokens)) as advance, torch.no_grad(), runtime.autocast():
            for length in lengths.unique().tolist():
                for rows in (lengths == length).nonzero()[:, 0].split(TOKENS_PER_BATCH // length):
                    batch = tokens[rows, :length].to(runtime.device)
                    encoded = _encode_cut(model, batch) if causal else model.encode_text(batch, normalize=False)
                    features[rows] = encoded.float().cpu()
                    advance(len(rows))
        return features

    @cached_property
    def _layout(self) -> RegionLayout | None:
        return pinned_layout(self.fingerprint())

    @cached_property
    def _text_model(self) -> Any:
        return self._load(lambda name: not name.startswith("visual.")).eval().requires_grad_(False)

    def _load(self, wanted: Callable[[str], bool]) -> Any:
        """The model with only the wanted tower loaded. The other one is removed, so it cannot be used untrained."""
        import open_clip

        logging.getLogger("open_clip").setLevel(logging.ERROR)  # it would warn that we load the weights ourselves
        with loading(self.weights, "model"):
            with WithoutInitialization():
                model = open_clip.create_model(
                    f"local-dir:{self.config_path.parent}", load_weights=False, pretrained_text=False
                )
            loaded = model.load_state_dict(read_weights(self.weights, wanted), strict=False, assign=True)
            if missing := list(filter(wanted, loaded.missing_keys)):
                raise KeyError(missing[0])
        for name, _ in list(model.named_children()):
            if not wanted(f"{name}."):
                delattr(model, name)
        return model

    @cached_property
    def _tokenizer(self) -> Callable[[list[str]], Tensor]:
        return load_tokenizer(self.source, self.config_path, self.config["text_cfg"])


class Glance(OpenClip):
    """A small model that sees the whole frame, as the backbone that it stands in for does."""

    batch_size = 32

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.name = f"{source} (glance)"

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return replace(super().preprocessing, framing="squash")

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return max(self.preprocessing.size)


class ImageTower(nn.Module):
    """The pooled features of a captioning model such as CoCa, whose `visual` also returns tokens."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.encode_image(images, normalize=False)


def _each_channel(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,) * 3


def _encode_cut(model: Any, tokens: Tensor) -> Tensor:
    """CLIP's text features for [N, L] tokens whose last is the end mark, for any L."""
    length = tokens.shape[1]
    states = model.token_embedding(tokens) + model.positional_embedding[:length]
    last = model.ln_final(model.transformer(states, attn_mask=model.attn_mask[:length, :length])[:, -1])
    projection = model.text_projection
    return projection(last) if isinstance(projection, nn.Module) else last @ projection
