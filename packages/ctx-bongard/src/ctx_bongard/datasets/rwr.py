"""Bongard-RWR: dataset/<n>/{left,right}/{0..6}.<ext>"""

from pathlib import Path

from ctx_bongard.datasets.numbered import numbered
from ctx_core import Dataset, Reader, ReadOptions
from ctx_core.datasets import problems_from
from ctx_core.images import subfolders


class BongardRWR(Reader):
    def recognises(self, path: Path) -> bool:
        return any((folder / "left").is_dir() and (folder / "right").is_dir() for folder in _problem_folders(path))

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        return problems_from(
            ("test", folder.name, numbered(folder / "left", 7), numbered(folder / "right", 7))
            for folder in _problem_folders(path)
        )


def _problem_folders(path: Path) -> list[Path]:
    root = path / "dataset" if (path / "dataset").is_dir() else path
    return sorted((folder for folder in subfolders(root) if folder.name.isdecimal()), key=lambda f: int(f.name))
