"""Bongard-HOI: annotation files inside or beside the image root."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctx_core.datasets.base import Dataset, Problems, Reader, ReadOptions, problems_from
from ctx_core.errors import CtxError, unknown_name
from ctx_core.images import Box, ImageRef
from ctx_core.storage import reading

FULL_FOLDERS, CLEAN_FOLDERS = ("bongard_hoi_release", "cache", "."), ("bongard_hoi_clean",)
OPEN_IMAGES_SCALE = 1.6  # their boxes were drawn on smaller copies
SWAPPED = ("pic/image/val", "pic/image/train")


class BongardHOI(Reader):
    def recognises(self, path: Path) -> bool:
        return bool(_annotations(path, FULL_FOLDERS + CLEAN_FOLDERS))

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        if options.annotations not in ("auto", "full", "clean"):
            raise unknown_name("--annotations", options.annotations, ["auto", "full", "clean"])
        full, clean = _annotations(path, FULL_FOLDERS), _annotations(path, CLEAN_FOLDERS)
        cleaned = bool(clean) if options.annotations == "auto" else options.annotations == "clean"
        if options.annotations != "auto" and not (clean if cleaned else full):
            folder = (CLEAN_FOLDERS if cleaned else FULL_FOLDERS)[0]
            raise CtxError(f"--annotations {options.annotations} needs the folder {folder} in {path}.")
        # Only training and validation were cleaned. Test problems are the released ones, as in the paper.
        tests = {split: file for split, file in full.items() if Problems.role(split) == "test"}
        files = (full | clean | tests) if cleaned else full
        root = path / "hake" if (path / "hake").is_dir() else path
        dataset = problems_from(e for split, file in files.items() for e in _entries(split, file, root, options.crop))
        dataset.details |= {"annotations": "clean" if cleaned else "full", "crop": options.crop}
        return dataset


def _annotations(path: Path, folders: tuple[str, ...]) -> dict[str, Path]:
    """By split, the files in the first of the usual places that has any."""
    beside = [path.resolve().parent] if path.resolve().name == "hake" else []
    for base in (path, path / "hake", *beside):
        for folder in folders:
            if files := sorted((base / folder).glob("bongard_hoi_*.json")):
                return {file.stem.removeprefix("bongard_hoi_"): file for file in files}
    return {}


def _entries(split: str, file: Path, root: Path, crop: bool) -> Iterator[tuple[str, str, list, list]]:
    with reading(file, "Bongard-HOI annotation file"):
        for number, (*sides, concept) in enumerate(json.loads(file.read_bytes())):
            positives, negatives = ([_image(record, root, crop) for record in side] for side in sides[:2])
            yield split, f"{concept.replace('++', ' ')} ({number})", positives, negatives


def _image(record: dict[str, Any], root: Path, crop: bool) -> ImageRef:
    name = record["im_path"].removeprefix("./")
    for listed, actual in (SWAPPED, SWAPPED[::-1]):
        if listed in name and not (root / name).exists() and (root / name.replace(listed, actual)).exists():
            name = name.replace(listed, actual)
    if not crop:
        return ImageRef(os.path.join(root, name))
    scale = OPEN_IMAGES_SCALE if "openimages" in name else 1
    left, top, right, bottom = (int(edge * scale) for edge in record["crop_bbox"])
    return ImageRef(os.path.join(root, name), Box(left, top, right, bottom))
