"""Bongard-HOI: annotation files, and the image root wherever either publisher keeps it."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ctx_bongard.datasets.truncated import with_truncated
from ctx_core import CtxError, Dataset, ImageRef, Reader, ReadOptions
from ctx_core.datasets import Problems, problems_from
from ctx_core.errors import unknown_name
from ctx_core.images import Box
from ctx_core.storage import reading

FULL_FOLDERS = ("bongard_hoi_release", "cache/bongard_hoi_release", "cache", ".")
CLEAN_FOLDERS = ("bongard_hoi_clean", "cache/bongard_hoi_clean")
IMAGE_ROOTS = ("assets/data/hake/images", "hake", ".", "hake/images", "images")
SOURCES = ("hake_images_20190730", "hcvrd", "hico_20160224_det", "openimages", "pic", "vcoco")  # in the image root
OPEN_IMAGES_SCALE = 1.6  # their boxes were drawn on smaller copies
SWAPPED = ("pic/image/val", "pic/image/train")


class BongardHOI(Reader):
    settings: Mapping[str, bool] = {"truncated": False}  # whether to read JPEGs that were cut short

    def recognises(self, path: Path) -> bool:
        return _top(path) is not None or _sources(path) > 1

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        if options.annotations not in ("auto", "full", "clean"):
            raise unknown_name("`annotations`", options.annotations, ["auto", "full", "clean"])
        if (top := _top(path)) is None and _sources(path):
            raise CtxError(
                f"Found no Bongard-HOI annotations for {path}. Give the folder that has the images "
                "and cache/ or bongard_hoi_release/, with bongard_hoi_*.json inside."
            )
        top = top or path
        full, clean = _annotations(top, FULL_FOLDERS), _annotations(top, CLEAN_FOLDERS)
        cleaned = bool(clean) if options.annotations == "auto" else options.annotations == "clean"
        if options.annotations != "auto" and not (clean if cleaned else full):
            folder = (CLEAN_FOLDERS if cleaned else FULL_FOLDERS)[0]
            raise CtxError(f"`annotations='{options.annotations}'` needs the folder {folder} in {top}.")
        # Only training and validation were cleaned. Test problems are the released ones, as in Raghuraman et al.
        tests = {split: file for split, file in full.items() if Problems.role(split) == "test"}
        files = (full | clean | tests) if cleaned else full
        root = _image_root(top)
        dataset = problems_from(e for split, file in files.items() for e in _entries(split, file, root, options.crop))
        dataset.details |= {"annotations": "clean" if cleaned else "full", "crop": options.crop}
        return with_truncated(dataset) if options.settings.get("truncated") else dataset


def _top(path: Path) -> Path | None:
    """The folder that holds annotations and images, from any place on the way to either."""
    for start in (Path(os.path.abspath(path)), path.resolve()):
        folder = start.parent if start.match("bongard_hoi_*.json") else start
        for top in (*folder.parents[:4][::-1], folder):
            files = [*_annotations(top, FULL_FOLDERS).values(), *_annotations(top, CLEAN_FOLDERS).values()]
            if files and any(place.is_relative_to(folder) for place in (*files, _image_root(top))):
                return path if top == start else top
    return None


def _image_root(top: Path) -> Path:
    return max((top / name for name in IMAGE_ROOTS if (top / name).is_dir()), key=_sources, default=top)


def _sources(folder: Path) -> int:
    return sum((folder / name).is_dir() for name in SOURCES)


def _annotations(top: Path, folders: tuple[str, ...]) -> dict[str, Path]:
    """By split, the files in the first of the usual places that has any."""
    for base in (top, top / "hake"):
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
