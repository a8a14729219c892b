"""Converts the checkpoints of Raghuraman et al. into runs, without running their pickles."""

import pickle
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctx_bongard.models.mimic import Architecture, Kind, restore_mimic
from ctx_core import CtxError, Run, load_backbone
from ctx_core.storage import reading

KIND = "checkpoint of the paper's program"
RENAMED = {
    r"cls_token_hyp": "task",
    r"rule_head": "head",
    r"transformer\.layers\.(\d+)\.0\.norm": r"blocks.\1.attention_norm",
    r"transformer\.layers\.(\d+)\.0\.to_(qkv|out)": r"blocks.\1.\2",
    r"transformer\.layers\.(\d+)\.1\.net": r"blocks.\1.mlp",
}


class _Inert:
    """Stands in for the pickled optimiser and scheduler."""


def _plain_dict(*_: object) -> dict[Any, Any]:
    return {}


STAND_INS = [
    (_Inert, "torch.optim.lr_scheduler.OneCycleLR"),
    (_Inert, "torch.optim.adamw.AdamW"),
    (_plain_dict, "collections.defaultdict"),
    dict,
]


def import_checkpoint(checkpoint: str | Path, out: str | Path, backbone: str | None = None) -> Path:
    """Writes the run `out`. A checkpoint without an encoder does not say which it used: name it as `backbone`."""
    with reading(Path(checkpoint), KIND):
        saved = _load(Path(checkpoint))
        tensors, architecture = _convert_mimic(saved["model"])
        restore_mimic(tensors, asdict(architecture))
        encoder, encoder_info = authors_encoder(saved["encoder"]) if saved.get("encoder") else ({}, {})
    info = {"mimic": asdict(architecture), "backbone": None, "fingerprint": None, **encoder_info}
    if backbone and encoder:
        raise CtxError(f"{checkpoint} holds its own encoder. Leave out `backbone`.")
    if backbone:
        named = load_backbone(backbone)
        info |= {"backbone": named.name, "fingerprint": named.fingerprint()}
    summary = {"trainer": architecture.name, "imported_from": Path(checkpoint).name}
    with Run.new(Path(out), summary) as run:
        run.save_model(tensors | encoder, info)
        run.finish(summary)
    return run.path


def _load(path: Path) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals(STAND_INS):  # type: ignore[arg-type]
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError) as error:
        raise CtxError(f"{path} is not a {KIND}, or holds code besides weights. Nothing in it was run.") from error


def _convert_mimic(theirs: dict[str, Tensor]) -> tuple[dict[str, Tensor], Architecture]:
    ours = {"sides": torch.stack([theirs.pop(f"{side}_indicator").flatten() for side in ("neg", "pos")])}
    for name, tensor in theirs.items():
        for pattern, replacement in RENAMED.items():
            name = re.sub(pattern, replacement, name)
        ours[name] = tensor.flatten() if name == "task" else tensor
    rows, channels = ours["head.1.weight"].shape
    kind: Kind = "svm" if rows == channels + 1 else "prototype"
    architecture = Architecture(kind, channels, depth=sum(name.endswith("qkv.weight") for name in ours))
    return {f"mimic.{name}": tensor for name, tensor in ours.items()}, architecture


def authors_encoder(weights: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A run's tensors and info for the `encoder` of an authors' checkpoint: a ResNet-12, or CLIP RN50's image tower.

    Weights that fit neither raise RuntimeError.
    """
    base, inner = ("resnet12", "") if "fc.weight" in weights else ("clip-rn50", "network.")
    module = load_backbone(base).module()
    module.load_state_dict({inner + name: tensor for name, tensor in weights.items()})
    return module.state_dict(prefix="encoder."), {"encoder": base}
