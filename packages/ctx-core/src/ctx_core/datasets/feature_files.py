"""Features in one file: ours, in safetensors, or the user's .npz of `features` and `labels`."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path

import torch

from ctx_core import storage
from ctx_core.datasets.base import ROLES, Classes, Embedded, Problem, Problems, Reader, ReadOptions
from ctx_core.datasets.npz import check_shape, read_npz
from ctx_core.datasets.whereabouts import Whereabouts
from ctx_core.errors import CtxError
from ctx_core.images import Box, ImageRef, Skipped
from ctx_core.storage.digests import pack_digests, unpack_digests
from ctx_core.storage.outputs import Output
from ctx_core.storage.places import Shortener, common_folder

KIND = "feature file"
FEATURE_FILE = Output.stored(KIND)
LOCAL_BACKBONE = re.compile(r"(\w+:|)(\.?/.*)", re.DOTALL)  # a run or a model's folder, after any prefix
CHECKED_ROWS, PROBED_IMAGES = 1024, 100


class FeatureFile(Reader):
    def recognises(self, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in (".safetensors", ".npz")

    def read(self, path: Path, options: ReadOptions) -> Embedded:
        with storage.reading(path, KIND):
            dataset = read_npz(path) if path.suffix.lower() == ".npz" else _read_ours(path)
            bad = torch.cat([~rows.isfinite().all(1) for rows in dataset.features.split(CHECKED_ROWS)]).nonzero()
        if len(bad):
            raise CtxError(f"{path} has NaN or infinite features in {len(bad)} rows, first in row {int(bad[0])}.")
        return dataset


def write_feature_file(path: Path, dataset: Embedded, force: bool = False) -> None:
    """Its paths start at the images' common folder, and the way to that starts at the file."""
    whereabouts = Whereabouts(path, dataset.digests)
    root = common_folder(image.path for image in dataset.images)
    short, prefix = Shortener(root), os.path.join(root, "")
    index = {
        "root": whereabouts.way_to(root),
        "images": [(os.path.abspath(image.path).removeprefix(prefix), image.box) for image in dataset.images],
        "layout": vars(dataset.layout),
        "skipped": [(os.path.relpath(name, root), short.text(reason)) for name, reason in dataset.skipped],
        "facts": dataset.facts,
    }
    tensors = {
        "features": dataset.features,
        "digests": pack_digests(dataset.digests),
        "index": torch.frombuffer(bytearray(json.dumps(index), "ascii"), dtype=torch.uint8),  # too long for the header
    }
    if dataset.originals:
        tensors["originals"] = pack_digests(dataset.originals)
    info = {
        "backbone": _relocated(dataset.backbone, whereabouts.way_to),
        "fingerprint": dataset.fingerprint,
        "details": {key: short.text(each) if isinstance(each, str) else each for key, each in dataset.details.items()},
    }
    with FEATURE_FILE.writing(path, force) as partial:
        partial.write_bytes(storage.serialize(KIND, tensors, info))


def _relocated(backbone: str | None, locate: Callable[[str], str]) -> str | None:
    local = LOCAL_BACKBONE.fullmatch(backbone or "")
    return local[1] + locate(local[2]) if local else backbone


def _read_ours(path: Path) -> Embedded:
    tensors, info = storage.read_tensors(path, KIND)
    index = json.loads(tensors["index"].numpy().tobytes())
    check_shape(tensors["features"].shape)
    features, digests = tensors["features"].float(), unpack_digests(tensors["digests"])
    whereabouts = Whereabouts(path, digests)
    probed = [name for name, _ in index["images"][:PROBED_IMAGES]]
    root = whereabouts.follow(index["root"], probed) if "root" in index else ""  # or else the paths are absolute
    images = [ImageRef(os.path.join(root, name), Box(*map(int, box)) if box else None) for name, box in index["images"]]
    layout: Classes | Problems
    if "every_query" in (stored := index["layout"]):
        splits = {split: [Problem(*problem) for problem in problems] for split, problems in stored["splits"].items()}
        layout = Problems(splits, stored["every_query"])
        fits = layout.rows() <= set(range(len(images)))
    else:
        layout = Classes(stored["names"], stored["labels"], stored.get("splits"))
        if "train_rows" in index["facts"]:  # where some files of format 1 keep their split
            layout = layout.with_splits(index["facts"].pop("train_rows"), index["facts"].pop("test_rows"))
        fits = len(layout.labels) == len(images) and set(layout.labels) <= set(range(len(layout.names)))
        fits &= layout.splits is None or (len(layout.splits) == len(images) and set(layout.splits) <= {*ROLES, ""})
    originals = unpack_digests(tensors["originals"]) if "originals" in tensors else None
    if not (fits and len(features) == len(digests) == len(images) == len(originals or digests)):
        raise ValueError("its index does not match its features")
    return Embedded(
        images,
        layout,
        [Skipped(os.path.normpath(os.path.join(root, name)), reason) for name, reason in index["skipped"]],
        dict(info["details"]),
        dict(index["facts"]),
        published="attributes" in index["facts"],
        features=features,
        from_files=True,
        originals=originals,
        digests=digests,
        backbone=_relocated(info["backbone"], whereabouts.follow),
        fingerprint=info["fingerprint"],
    )
