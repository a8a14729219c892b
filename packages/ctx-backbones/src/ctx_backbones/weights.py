"""Finds a pretrained model's files and loads its weights. Only safetensors are read, never pickles."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ctx_core.errors import CtxError

log = logging.getLogger(__name__)


def model_file(source: str, filename: str) -> Path:
    """A file of a local folder or a hub repository. The network is used only if it is not downloaded yet."""
    if Path(source).is_dir():
        if not (path := Path(source, filename)).is_file():
            raise CtxError(f"The model folder {source} has no {filename}.")
        return path
    import huggingface_hub

    try:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(source, filename), str):
            return Path(cached)
        log.info("Downloading %s of %s", filename, source)
        return Path(huggingface_hub.hf_hub_download(source, filename))
    except Exception as error:  # the hub's own errors, and those of whichever HTTP client it uses
        raise CtxError(
            f"Cannot download {filename} of {source} ({type(error).__name__}). Check the name and the connection, "
            "or name a local copy with --backbone open_clip:FOLDER or timm:FOLDER."
        ) from error


def read_weights(path: Path, wanted: Callable[[str], bool]) -> dict[str, Tensor]:
    with safetensors.safe_open(path, "pt") as file:
        return {name: file.get_tensor(name).float() for name in filter(wanted, file.keys())}


class WithoutInitialization(TorchFunctionMode):
    """Skips the random initialization of parameters, for a model whose every weight is loaded next. Saves seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        in_place = func.__name__.endswith("_") and not func.__name__.endswith("__")
        if isinstance(target, nn.Parameter) and in_place and func is not Tensor.copy_:
            return target
        return func(*args, **kwargs)
