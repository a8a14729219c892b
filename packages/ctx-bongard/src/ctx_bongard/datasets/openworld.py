"""Bongard-OpenWorld: bongard_ow_{train,val,test}.json, each entry naming seven positives, then seven negatives."""

import json
from collections.abc import Iterator
from pathlib import Path

from ctx_core import Dataset, ImageRef, Reader, ReadOptions
from ctx_core.datasets import problems_from
from ctx_core.storage import reading


class BongardOpenWorld(Reader):
    def recognises(self, path: Path) -> bool:
        return bool(_files(path))

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        return problems_from(entry for split, file in _files(path).items() for entry in _entries(split, file))


def _files(path: Path) -> dict[str, Path]:
    folder = path if path.is_dir() else path.parent
    files = {split: folder / f"bongard_ow_{split}.json" for split in ("train", "val", "test")}
    return {split: file for split, file in files.items() if file.is_file() and path in (folder, file)}


def _entries(split: str, file: Path) -> Iterator[tuple[str, str, list[ImageRef], list[ImageRef]]]:
    with reading(file, "Bongard-OpenWorld annotation file"):
        for entry in json.loads(file.read_bytes()):
            images = [ImageRef(str(file.parent / name)) for name in entry["imageFiles"]]
            if len(images) != 14:
                raise ValueError(f"entry {entry['uid']} has {len(images)} images, not 14")
            yield split, f"{entry['uid']} {entry['concept']}", images[:7], images[7:]
