"""Benchmarks name a problem's images 0, 1, 2 and so on."""

import os
from pathlib import Path

from ctx_core import ImageRef
from ctx_core.images import images_in


def by_number(folder: Path) -> dict[int, ImageRef]:
    stems = ((os.path.basename(image.path).rpartition(".")[0], image) for image in images_in(folder))
    return {int(stem): image for stem, image in stems if stem.isdecimal()}


def numbered(folder: Path, count: int) -> list[ImageRef]:
    """Images 0 to count - 1. A missing one is listed all the same, so that its loss is reported."""
    found = by_number(folder)
    return [found.get(number) or ImageRef(str(folder / f"{number}.png")) for number in range(count)]
