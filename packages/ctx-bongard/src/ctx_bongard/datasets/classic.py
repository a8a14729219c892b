"""Bongard's own problems: twelve panels, the six on the left being positive."""

import re
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ctx_bongard.datasets.numbered import by_number, numbered
from ctx_core import Dataset, ImageRef, Reader, ReadOptions
from ctx_core.datasets import problems_from
from ctx_core.images import Box, Skipped, images_in, subfolders

SHEET_SIZE = (516, 330)
PANEL, MARGIN = 98, 3  # the published folders have a white margin in place of the frame
PANEL_BOXES = [Box(x, y, x + PANEL, y + PANEL, MARGIN) for x in (8, 116, 301, 409) for y in (6, 114, 222)]


class ClassicFolders(Reader):
    """pNNN/{0..11}.png"""

    def recognises(self, path: Path) -> bool:
        return any(set(by_number(folder)) == set(range(12)) for folder in _problem_folders(path))

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        return _classic({folder.name: numbered(folder, 12) for folder in _problem_folders(path)})


class ClassicSheets(Reader):
    """One sheet, or a folder of them. Panels are cut as the folders' are."""

    def recognises(self, path: Path) -> bool:
        return not subfolders(path) and any(map(_is_sheet, _candidates(path)[:3]))

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        is_sheet = {image.path: _is_sheet(image) for image in _candidates(path)}
        sheets = [sheet for sheet in is_sheet if is_sheet[sheet]]
        dataset = _classic({Path(sheet).name: [ImageRef(sheet, box) for box in PANEL_BOXES] for sheet in sheets})
        dataset.skipped += [Skipped(other, "not a 516 x 330 sheet") for other in is_sheet if not is_sheet[other]]
        return dataset


def _classic(panels: dict[str, list[ImageRef]]) -> Dataset:
    dataset = problems_from((("test", name, each[:6], each[6:]) for name, each in panels.items()), every_query=True)
    return replace(dataset, default_backbone="geometry")


def _problem_folders(path: Path) -> list[Path]:
    return [folder for folder in subfolders(path) if re.fullmatch(r"p\d+", folder.name, re.IGNORECASE)]


def _candidates(path: Path) -> list[ImageRef]:
    return images_in(path) if path.is_dir() else [ImageRef(str(path))]


def _is_sheet(image: ImageRef) -> bool:
    try:
        with Image.open(image.path, formats=("GIF", "PNG")) as sheet:
            return sheet.size == SHEET_SIZE
    except (OSError, Image.DecompressionBombError):
        return False
