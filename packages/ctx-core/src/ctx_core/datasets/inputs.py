"""Whatever the Python API takes as images or features, as a dataset."""

import itertools
import os
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from numbers import Number
from pathlib import Path
from typing import Any, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from ctx_core.datasets.base import Classes, Dataset, Embedded, ReadOptions
from ctx_core.datasets.recognition import read_dataset
from ctx_core.errors import CtxError
from ctx_core.images.find import ImageRef, Skipped, find_images
from ctx_core.images.memory import CHANNELS, Spool
from ctx_core.storage.digests import digest_of

Item = str | os.PathLike[str] | Image.Image | NDArray[Any] | Tensor
# One item, any number of them, a pair (items, labels), items by class, or a torch dataset of items or (item, label).
Data = Item | Iterable[Any] | Mapping[str, Any] | torch.utils.data.Dataset[Any] | Dataset


@runtime_checkable
class _NamesItsClasses(typing.Protocol):
    classes: Sequence[str]  # as torchvision's datasets do


def as_dataset(data: Data, options: ReadOptions | None = None, name: str = "data") -> Dataset:
    """A single path is read by its layout. `name` is the argument's, for messages and to number its items."""
    return read_dataset(Path(data), options) if isinstance(data, str | os.PathLike) else listed(data, name)


def as_paths(data: Data) -> list[str] | None:
    """The paths, if that is all there is."""
    items: list[Any] = list(data) if isinstance(data, list | tuple | set) else [data]
    return list(map(os.fspath, items)) if all(isinstance(item, str | os.PathLike) for item in items) else None


def listed(data: Data, name: str, limit: int | None = None) -> Dataset:
    """Up to `limit` images, or rows of features. A path is a file or a folder of any depth, whatever its layout.

    A float array of two dimensions is features [N, D]. Items without labels are one class, called `name`.
    """
    if isinstance(data, Dataset):
        return data
    skipped: list[Skipped] = []
    entries = list(itertools.islice(_entries(data, name, Spool(), skipped), limit))
    images, rows, labels = map(list, zip(*entries, strict=True)) if entries else ([], [], [])
    layout = _classes(labels, data.classes if isinstance(data, _NamesItsClasses) else (), name)
    if all(row is None for row in rows):
        return Dataset(images, layout, skipped)
    if any(row is None or row.shape != rows[0].shape for row in rows):
        raise CtxError(f"`{name}` mixes images with features, or features of several widths. Give one kind.")
    if not np.isfinite(features := np.stack(rows, dtype=np.float32)).all():
        raise CtxError(f"`{name}` has NaN or infinite features.")
    digests = [digest_of(row.tobytes()) for row in features]
    return Embedded(images, layout, features=torch.from_numpy(features), digests=digests)


def _entries(data: Data, name: str, spool: Spool, skipped: list[Skipped]) -> Iterator[tuple[ImageRef, Any, Any]]:
    """Each image, its features if those were given instead, and its label."""
    if (paths := as_paths(data)) is not None:
        yield from ((image, None, None) for image in find_images(*paths, skipped=skipped))
        return
    for number, (item, label) in enumerate(_labelled_items(data, name)):
        item = _as_array(item)
        if isinstance(item, str | os.PathLike):
            yield from ((image, None, label) for image in find_images(os.fspath(item), skipped=skipped))
        elif isinstance(item, np.ndarray) and item.ndim == 1 and item.size and item.dtype.kind in "biuf":
            yield ImageRef(f"{name}#{number}"), item, label
        elif isinstance(item, Image.Image) or (isinstance(item, np.ndarray) and item.dtype.kind in "biuf"):
            yield spool.add(item, f"{name}#{number}"), None, label
        else:
            raise CtxError(f"`{name}` holds a {type(item).__name__}. Give paths, PIL images, arrays or tensors.")


def _labelled_items(data: Any, name: str) -> Iterator[tuple[Any, Any]]:
    if isinstance(data, Mapping):
        return ((item, label) for label, items in data.items() for item in _items(items))
    if isinstance(data, tuple) and len(data) == 2 and _are_labels(labels := _as_array(data[1])):
        if len(items := list(_items(data[0]))) != len(labels):
            raise CtxError(f"`{name}` has {len(items):,} items and {len(labels):,} labels. Give one label each.")
        return zip(items, labels, strict=True)
    return (_split_label(item) for item in _items(data))


def _items(data: Any) -> Iterable[Any]:
    data = _as_array(data)
    if isinstance(data, np.ndarray):
        is_grey = data.ndim == 2 and data.dtype.kind in "bu"
        is_colour = data.ndim == 3 and (data.shape[2] in CHANNELS or data.shape[0] in CHANNELS)
        is_row = data.ndim == 1 and data.dtype.kind in "biuf"
        return [data] if is_grey or is_colour or is_row or not data.ndim else data
    if isinstance(data, torch.utils.data.Dataset) and isinstance(data, Sized) and not isinstance(data, Iterable):
        return map(data.__getitem__, range(len(data)))
    return data if isinstance(data, Iterable) and not isinstance(data, str | bytes) else [data]


def _split_label(item: Any) -> Any:
    if isinstance(item, tuple | list) and item and isinstance(item[0], Number):
        return np.array(item), None  # a row of features
    return (*item, None)[:2] if isinstance(item, tuple | list) and item else (item, None)


def _are_labels(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim == 1
    return isinstance(values, list | tuple | range) and all(
        np.ndim(each) == 0 and isinstance(each, str | Number | np.generic | Tensor) for each in values
    )


def _classes(labels: list[Any], known: Sequence[str], name: str) -> Classes:
    values = [name if label is None else np.asarray(_as_array(label)) for label in labels]
    if any(np.size(value) != 1 or value != value for value in values):
        raise CtxError(f"Each label of `{name}` must be one name or number.")
    distinct, indices = np.unique([np.ravel(value)[0] for value in values], return_inverse=True)
    named = distinct.dtype.kind in "iu" and all(0 <= index < len(known) for index in distinct)
    return Classes([str(known[each] if named else each) for each in distinct], indices.tolist())


def _as_array(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return (value.float() if value.is_floating_point() else value).numpy(force=True)
