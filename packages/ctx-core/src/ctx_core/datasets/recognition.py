"""Finds the reader of a path."""

import json
import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctx_core.datasets.base import Dataset, Problems, Reader, ReadOptions, UnknownLayout
from ctx_core.errors import CtxError, unknown_name
from ctx_core.images import subfolders
from ctx_core.registry import plugins

WRAPPER_FOLDERS = 20  # a folder with more subfolders than this is not searched for a benchmark
log = logging.getLogger(__name__)


def read_dataset(path: str | Path | Dataset, options: ReadOptions | None = None) -> Dataset:
    """The dataset in a folder or a feature file, read by the plugin that recognises its layout."""
    if isinstance(path, Dataset):
        return path
    path, options = Path(path), options or ReadOptions()
    try:
        if not path.exists():
            raise CtxError(f"{path} does not exist. Give a dataset's folder or a feature file.")
        name, path = (options.dataset, path) if options.dataset else _recognise(path)
        reader: Reader = plugins().create("dataset", name)
        dataset = reader.read(path, with_settings(reader, options))
    except OSError as error:
        raise CtxError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    if not dataset.images:
        raise CtxError(f"{path} holds no images in the {name} layout.")
    if options.crop and not any(image.box for image in dataset.images):
        raise CtxError(f"`crop` needs boxes, and the {name} dataset in {path} has none.")
    dataset.details = {**options.settings, **dataset.details}
    dataset.details.setdefault("dataset", name)
    return dataset


def with_settings(reader: Reader, options: ReadOptions) -> ReadOptions:
    """With a value for each of the reader's own settings, of its default's type. Text is read as JSON."""
    settings = dict(reader.settings)
    for name, value in options.settings.items():
        if name not in settings:
            raise unknown_name("dataset option", name, settings)
        kind = type(settings[name])
        with suppress(ValueError):
            value = json.loads(value.lower()) if isinstance(value, str) and kind is not str else value
        if type(value) is not kind and (kind, type(value)) != (float, int):
            raise CtxError(f"The dataset option {name} takes a value like {json.dumps(settings[name])}, not {value}.")
        settings[name] = kind(value)
    return replace(options, settings=settings)


def _recognise(path: Path) -> tuple[str, Path]:
    """A reader's name, and the path to give it."""
    inside = subfolders(path)
    claims, exact = _ask_readers(path)
    if not (names := [name for name in claims if name in exact]):
        above = Path(os.path.abspath(path)).parents[:2] if inside else ()
        for place in (*above, *(inside if len(inside) <= WRAPPER_FOLDERS else ())):
            for name in (name for name, reader in exact.items() if _shares_problems(reader, place, path)):
                if [place] == inside:
                    return name, place
                raise CtxError(
                    f"{path} has images of the {name} benchmark in {place}. "
                    "Give that folder, or add `dataset='folders'` to take the subfolders for classes."
                )
        names = claims
    if len(names) > 1:
        raise CtxError(f"{path} could be {' or '.join(names)}. Choose with `dataset`.")
    if not names:
        raise UnknownLayout(
            f"{path} has no layout that ctx knows. Put each class's images in a subfolder of its own, "
            "or name another layout with `dataset`."
        )
    return names[0], path


def _ask_readers(path: Path) -> tuple[list[str], dict[str, Reader]]:
    """The names of those that recognise `path`, and the working readers that are no fallback."""
    claims, exact = [], {}
    for name in plugins().names("dataset"):
        try:
            reader = plugins().create("dataset", name)
            if reader.recognises(path):
                claims.append(name)
            if not reader.fallback:
                exact[name] = reader
        except Exception as error:  # one broken plugin must not hide the other layouts
            log.warning("The dataset reader %s failed and was left out: %s", name, error)
    return claims, exact


def _shares_problems(reader: Reader, place: Path, path: Path) -> bool:
    """Whether `place` is a benchmark with several problems that have images under `path`."""
    with suppress(Exception):  # the user did not ask for `place`, so its faults are no error
        found = reader.read(place, with_settings(reader, ReadOptions())) if reader.recognises(place) else None
        if found and isinstance(found.layout, Problems):
            prefix = os.path.join(os.path.abspath(path), "")
            under = [os.path.abspath(image.path).startswith(prefix) for image in found.images]
            problems = (problem for split in found.layout.splits.values() for problem in split)
            return sum(any(under[row] for row in each.positives + each.negatives) for each in problems) > 1
    return False
