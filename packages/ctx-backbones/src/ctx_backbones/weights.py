"""Finds a pretrained model's files and loads its weights. Only safetensors are read, never pickles."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ctx_core import CtxError
from ctx_core.storage import reading

log = logging.getLogger(__name__)


def model_file(source: str, filename: str, fetch_rest: Callable[[], object] = lambda: None) -> Path:
    """A file of a local folder or a hub repository. The network is used only if it is not downloaded yet.

    A download is followed by `fetch_rest`, so that no later use needs the network.
    """
    if Path(source).is_dir():
        if not (path := Path(source, filename)).is_file():
            raise CtxError(f"The model folder {source} has no {filename}.")
        return path
    import huggingface_hub

    try:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(source, filename), str):
            return Path(cached)
        log.info("Downloading %s of %s", filename, source)
        path = Path(huggingface_hub.hf_hub_download(source, filename))
    except Exception as error:  # the hub's own errors, and those of whichever HTTP client it uses
        raise CtxError(
            f"Cannot download {filename} of {source} ({type(error).__name__}). Check the name and the connection, "
            "or name a local copy with `backbone` open_clip:FOLDER or timm:FOLDER."
        ) from error
    with suppress(CtxError):  # whatever needs a missing file will say so
        fetch_rest()
    return path


def optional_file(source: str, filename: str) -> Path | None:
    """As `model_file`, but the hub is not asked again for a file that it has said it lacks."""
    import huggingface_hub

    with suppress(CtxError, ValueError):
        if Path(source).is_dir() or isinstance(huggingface_hub.try_to_load_from_cache(source, filename), str | None):
            return model_file(source, filename)
    return None


@contextmanager
def loading(path: Path, kind: str) -> Iterator[None]:
    """As `reading`, but a package that the model's library asks for is named."""
    with reading(path, kind):
        try:
            yield
        except (ImportError, RuntimeError, AssertionError) as error:
            advised = re.search(r"pip install (?:-\S+ )*([\w.-]*\w)", str(error))
            if package := advised[1] if advised else isinstance(error, ImportError) and error.name:
                raise CtxError(f"The model in {path.parent} needs the package {package}. Install it.") from error
            raise ValueError(error) from error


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
