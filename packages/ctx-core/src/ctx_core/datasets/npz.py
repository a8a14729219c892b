"""The user's .npz of `features` and `labels`."""

import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np
import torch
from numpy.lib import format as npy
from numpy.typing import NDArray

from ctx_core.datasets.base import Classes, Embedded
from ctx_core.errors import CtxError
from ctx_core.images import ImageRef
from ctx_core.storage.digests import digest_of

MAX_BYTES = 16 << 30  # unpacked
BLOCK = 1 << 20  # numbers read at a time


def read_npz(path: Path) -> Embedded:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise CtxError(f"{path} unpacks to more than {MAX_BYTES >> 30} GiB. Split it.")
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            if missing := {"features", "labels"} - set(members):
                raise CtxError(f"{path} has no array named {min(missing)}; it has {', '.join(members) or 'none'}.")
            with archive.open(members["features"]) as file:
                features = _read_matrix(file)
            with archive.open(members["labels"]) as file:
                labels = np.atleast_1d(npy.read_array(file, allow_pickle=False).squeeze())
    except (zipfile.BadZipFile, zlib.error, MemoryError, EOFError) as error:
        raise ValueError(error) from error
    if labels.shape != (len(features),):
        raise CtxError(f"{path} has {len(features)} rows of features and labels of shape {labels.shape}: one a row.")
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise CtxError(f"{path} has NaN labels. Remove those rows.")
    names, indices = np.unique(labels, return_inverse=True)
    return Embedded(
        [ImageRef(f"{path}#{row}") for row in range(len(features))],
        Classes(names.astype(str).tolist(), indices.tolist()),
        features=torch.from_numpy(features),
        digests=[digest_of(row.tobytes()) for row in features],
    )


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"its features have shape {list(shape)}, not [images, channels]")


def _read_matrix(file: IO[bytes]) -> NDArray[np.float32]:
    """Converted a block at a time, so that no second copy exists whatever the stored type and order."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if dtype.kind not in "biuf":
        raise ValueError(f"its features are of type {dtype}, not real numbers")
    check_shape(shape)
    matrix = np.empty(shape, np.float32)
    lines = matrix.T if by_column else matrix
    step = max(1, BLOCK // lines.shape[1])
    with np.errstate(over="ignore"):  # the caller refuses what became infinite
        for block in (lines[start : start + step] for start in range(0, len(lines), step)):
            block[:] = np.frombuffer(file.read(block.size * dtype.itemsize), dtype).reshape(block.shape)
    return matrix
