"""ROOT/<class>/**/<image>, or ROOT/{train,val,test}/<class>/**/<image>"""

import logging
from pathlib import Path

from ctx_core.datasets.base import Classes, Dataset, Reader, ReadOptions
from ctx_core.datasets.split_folders import find_splits
from ctx_core.errors import CtxError
from ctx_core.images import ImageRef, Skipped, find_images, images_in, subfolders

NAMES_SHOWN = 30
log = logging.getLogger(__name__)


class ClassFolders(Reader):
    """A folder for each class, perhaps inside a folder for each split."""

    fallback = True

    def recognises(self, path: Path) -> bool:
        return next(find_images(*subfolders(path), skipped=[]), None) is not None

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        skipped: list[Skipped] = []
        roles = find_splits(path, skipped) or {path: "train"}
        found = {folder: _classes_in(folder, skipped) for folder in roles}
        spelling = _spellings([list(classes) for classes in found.values()])
        index = {name: label for label, name in enumerate(sorted(set(spelling.values())))}
        images, labels, splits = [], [], []
        for folder, classes in found.items():
            for name, own in classes.items():
                images += own
                labels += [index[spelling[name]]] * len(own)
                splits += [roles[folder]] * len(own)
        if len(index) < 2 and (empty := [entry.path for entry in skipped if entry.reason == "holds no images"]):
            raise CtxError(f"{empty[0]} holds no images, which leaves fewer than two classes. Add some.")
        layout = Classes(list(index), labels, splits if "test" in splits else None)
        more = f" and {len(index) - NAMES_SHOWN:,} more" if len(index) > NAMES_SHOWN else ""
        log.info("Classes found (%d): %s%s.", len(index), ", ".join(layout.names[:NAMES_SHOWN]), more)
        if layout.splits:
            log.info("Splits: %s.", ", ".join(f"{role} in {folder}" for folder, role in roles.items()))
        return Dataset(images, layout, skipped)


def _classes_in(root: Path, skipped: list[Skipped]) -> dict[str, list[ImageRef]]:
    skipped += [Skipped(image.path, "not in a class folder") for image in images_in(root)]
    classes = {folder.name: list(find_images(folder, skipped=skipped)) for folder in subfolders(root)}
    skipped += [Skipped(str(root / name), "holds no images") for name, images in classes.items() if not images]
    return {name: images for name, images in classes.items() if images}


def _spellings(splits: list[list[str]]) -> dict[str, str]:
    """Each folder name's class. `Cat` in one split is `cat` in another, unless some split has both."""
    apart = any(len({name.casefold() for name in names}) < len(names) for names in splits)
    first: dict[str, str] = {}
    return {name: first.setdefault(name if apart else name.casefold(), name) for names in splits for name in names}
