"""A dataset."""

from pathlib import Path

from ctx_core import Classes, Dataset, Reader, ReadOptions
from ctx_core.images import images_in


class Prefixed(Reader):
    def recognises(self, path: Path) -> bool:
        images = images_in(path)
        return bool(images) and all("__" in Path(image.path).name for image in images)

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        images = images_in(path)
        prefixes = [Path(image.path).name.partition("__")[0] for image in images]
        index = {name: number for number, name in enumerate(sorted(set(prefixes)))}
        return Dataset(images, Classes(list(index), [index[prefix] for prefix in prefixes]))
