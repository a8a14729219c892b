"""Features in one file: ours, in safetensors, or the user's .npz of `features` and `labels`."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctx_core import storage
from ctx_core.datasets.base import Classes, Embedded, Problem, Problems, Reader, ReadOptions
from ctx_core.errors import CtxError
from ctx_core.features.digests import digest_of, pack_digests, unpack_digests
from ctx_core.images import Box, ImageRef, Skipped

KIND = "feature file"
MAX_NPZ_BYTES = 16 << 30  # unpacked


class FeatureFile(Reader):
    def recognises(self, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in (".safetensors", ".npz")

    def read(self, path: Path, options: ReadOptions) -> Embedded:
        with storage.reading(path, KIND):
            dataset = _read_npz(path) if path.suffix.lower() == ".npz" else _read_ours(path)
            bad = (~dataset.features.isfinite().all(1)).nonzero()
        if len(bad):
            raise CtxError(f"{path} has NaN or infinite features in {len(bad)} rows, first in row {int(bad[0])}.")
        return dataset


def write_feature_file(path: Path, dataset: Embedded) -> None:
    images = [(os.path.abspath(image.path), image.box) for image in dataset.images]
    index = {"images": images, "layout": vars(dataset.layout), "skipped": dataset.skipped, "facts": dataset.facts}
    tensors = {
        "features": dataset.features,
        "digests": pack_digests(dataset.digests),
        "index": torch.frombuffer(bytearray(json.dumps(index), "ascii"), dtype=torch.uint8),  # too long for the header
    }
    info = {"backbone": dataset.backbone, "fingerprint": dataset.fingerprint, "details": dataset.details}
    storage.write_tensors(path, KIND, tensors, info)


def _read_ours(path: Path) -> Embedded:
    tensors, info = storage.read_tensors(path, KIND)
    index = json.loads(tensors["index"].numpy().tobytes())
    images = [ImageRef(str(name), Box(*map(int, box)) if box else None) for name, box in index["images"]]
    layout: Classes | Problems
    if "splits" in (stored := index["layout"]):
        splits = {split: [Problem(*problem) for problem in problems] for split, problems in stored["splits"].items()}
        layout = Problems(splits, stored["every_query"])
        rows = {row for problems in splits.values() for each in problems for row in each.positives + each.negatives}
        fits = rows <= set(range(len(images)))
    else:
        layout = Classes(stored["names"], stored["labels"])
        fits = len(layout.labels) == len(images) and set(layout.labels) <= set(range(len(layout.names)))
    features, digests = _matrix(tensors["features"]), unpack_digests(tensors["digests"])
    if not (fits and len(features) == len(digests) == len(images)):
        raise ValueError("its index does not match its features")
    return Embedded(
        images,
        layout,
        [Skipped(*entry) for entry in index["skipped"]],
        dict(info["details"]),
        dict(index["facts"]),
        features=features,
        digests=digests,
        backbone=info["backbone"],
        fingerprint=info["fingerprint"],
    )


def _read_npz(path: Path) -> Embedded:
    try:
        with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as file:
            if sum(member.file_size for member in archive.infolist()) > MAX_NPZ_BYTES:
                raise CtxError(f"{path} unpacks to more than {MAX_NPZ_BYTES >> 30} GiB. Split it.")
            if missing := {"features", "labels"} - set(file):
                raise CtxError(f"{path} has no array named {min(missing)}; it has {', '.join(file) or 'none'}.")
            features = _matrix(torch.from_numpy(np.ascontiguousarray(file["features"], np.float32)))
            labels = file["labels"].squeeze()
    except (zipfile.BadZipFile, MemoryError, EOFError) as error:
        raise ValueError(error) from error
    if labels.shape != (len(features),):
        raise CtxError(f"{path} has {len(features)} rows of features and labels of shape {labels.shape}: one a row.")
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise CtxError(f"{path} has NaN labels. Remove those rows.")
    names, indices = np.unique(labels, return_inverse=True)
    images = [ImageRef(f"{path}#{row}") for row in range(len(features))]
    digests = [digest_of(row.tobytes()) for row in features.numpy()]
    return Embedded(images, Classes(names.astype(str).tolist(), indices.tolist()), features=features, digests=digests)


def _matrix(features: Tensor) -> Tensor:
    if features.ndim != 2 or 0 in features.shape:
        raise ValueError(f"its features have shape {list(features.shape)}, not [images, channels]")
    return features.float()
