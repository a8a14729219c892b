"""Bongard-LOGO: a split file beside {ff,bd,hd}/images/<id>/{1,0}/{0..6}.png"""

import json
from pathlib import Path

from ctx_core import Dataset, ImageRef, Reader, ReadOptions
from ctx_core.datasets import problems_from
from ctx_core.storage import reading

NAME = "ShapeBongard_V2"
SPLIT_FILE = f"{NAME}_split.json"
SPLIT_ORDER = ("train", "val", "test_ff", "test_bd", "test_hd_comb", "test_hd_novel")


class BongardLOGO(Reader):
    def recognises(self, path: Path) -> bool:
        return (_root(path) / SPLIT_FILE).is_file()

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        root = _root(path)
        with reading(root / SPLIT_FILE, "Bongard-LOGO split file"):
            splits = dict.fromkeys(SPLIT_ORDER, ()) | json.loads((root / SPLIT_FILE).read_bytes())
            return problems_from(
                (split, name, _side(root, name, 1), _side(root, name, 0))
                for split, names in splits.items()
                for name in names
            )


def _root(path: Path) -> Path:
    return path / NAME if (path / NAME).is_dir() else path


def _side(root: Path, name: str, label: int) -> list[ImageRef]:
    family = root / name.partition("_")[0]
    folder = family / ("images" if (family / "images").is_dir() else "png") / name
    return [ImageRef(f"{folder}/{label}/{number}.png") for number in range(7)]
