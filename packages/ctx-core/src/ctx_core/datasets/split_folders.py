"""Tells folders that are splits from folders that are classes."""

from pathlib import Path

from ctx_core.errors import CtxError
from ctx_core.images import Skipped, find_images, images_in, subfolders

RANKS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}


def find_splits(root: Path, skipped: list[Skipped]) -> dict[Path, str]:
    """The role of each folder of class folders; nothing if `root` holds the classes itself.

    The first split that has classes trains and the last one tests, so `val` tests where `test` has no labels.
    """
    folders = _with_images(root)
    found = find_splits(folders[0], skipped) if len(folders) == 1 else {}  # a wrapper, as unpacking leaves
    if found := found or _splits_among(root, folders, skipped):
        skipped += [Skipped(image.path, "not in a class folder") for image in images_in(root)]
    return found


def _splits_among(root: Path, folders: list[Path], skipped: list[Skipped]) -> dict[Path, str]:
    ranks = {_unwrapped(folder): RANKS[folder.name.lower()] for folder in folders if folder.name.lower() in RANKS}
    others = [folder for folder in folders if folder.name.lower() not in RANKS]
    classes = {folder: {each.name.casefold() for each in _with_images(folder)} for folder in ranks}
    known = {name for names in classes.values() if len(names) > 1 for name in names}
    # A lone subfolder that no other split has, such as test/unknown, is no class.
    labelled = sorted((folder for folder in ranks if classes[folder] & known), key=ranks.__getitem__)
    if others and (len(labelled) < 2 or not set.intersection(*(classes[folder] for folder in labelled))):
        return {}  # `train` is one class among others
    if not labelled:
        if len(ranks) > 1:
            raise CtxError(f"{root} holds splits but no classes. Put each class's images in SPLIT/CLASS/.")
        return {}
    skipped += [Skipped(str(folder), "a split without class folders") for folder in ranks if folder not in labelled]
    skipped += [Skipped(str(folder), "not one of the splits") for folder in others]
    roles = {ranks[labelled[-1]]: "test", ranks[labelled[0]]: "train"}
    return {folder: roles.get(ranks[folder], "val") for folder in labelled}


def _unwrapped(split: Path) -> Path:
    """train/train/<class> is train/<class>."""
    inside = _with_images(split)
    return inside[0] if [folder.name.lower() for folder in inside] == [split.name.lower()] else split


def _with_images(root: Path) -> list[Path]:
    return [folder for folder in subfolders(root) if next(find_images(folder, skipped=[]), None)]
