"""ROOT/<class>/**/<image>"""

from pathlib import Path

from ctx_core.datasets.base import Classes, Dataset, Reader, ReadOptions
from ctx_core.errors import CtxError
from ctx_core.images import Skipped, find_images, images_in, subfolders


class ClassFolders(Reader):
    fallback = True

    def recognises(self, path: Path) -> bool:
        return next(find_images(*subfolders(path), skipped=[]), None) is not None

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        classes = Classes([], [])
        dataset = Dataset([], classes, [Skipped(image.path, "not in a class folder") for image in images_in(path)])
        empty = []
        for folder in subfolders(path):
            if images := list(find_images(folder, skipped=dataset.skipped)):
                dataset.images += images
                classes.labels += [len(classes.names)] * len(images)
                classes.names.append(folder.name)
            else:
                empty.append(folder)
        if len(classes.names) < 2 and empty:
            raise CtxError(f"{empty[0]} holds no images, which leaves fewer than two classes. Add some.")
        dataset.skipped += [Skipped(str(folder), "holds no images") for folder in empty]
        return dataset
