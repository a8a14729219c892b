"""Lists the image files under a path."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ctx_core.errors import CtxError

SUFFIXES = tuple(f".{s}" for s in ("avif bmp gif heic heif jfif jpe jpeg jpg pgm png ppm tif tiff webp").split())  # noqa: SIM905
MAX_DEPTH = 100


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    margin: int = 0  # white pixels to add around the part


class ImageRef(NamedTuple):
    """A file, or a part of it. View 0 is the image itself; others are seeded augmentations."""

    path: str
    box: Box | None = None
    view: int = 0


class Skipped(NamedTuple):
    path: str
    reason: str


def find_images(*paths: str | Path, skipped: list[Skipped] | None = None) -> Iterator[ImageRef]:
    """The given files, and the images in the given folders at any depth, in order of name, each once.

    A subfolder that cannot be listed is added to `skipped`; without that list it is an error.
    """
    for path in paths:
        if not os.path.exists(path):
            raise CtxError(f"{path} does not exist.")
    visited: set[tuple[int, int]] = set()
    given = {os.path.abspath(path): str(path) for path in paths}
    for path in given.values():
        if os.path.isdir(path):
            found = _walk(path, visited, skipped, 0)
            yield from found if len(given) == 1 else (each for each in found if os.path.abspath(each.path) not in given)
        else:
            yield ImageRef(path)


def subfolders(folder: Path) -> list[Path]:
    """The folders directly inside `folder` that may hold data, in order of name."""
    return [folder / name for name in sorted(_listing(os.fspath(folder))[0])] if folder.is_dir() else []


def images_in(folder: Path) -> list[ImageRef]:
    """The images directly inside `folder`, in order of name."""
    names = sorted(_listing(os.fspath(folder))[1]) if folder.is_dir() else []
    return [ImageRef(os.path.join(folder, name)) for name in names]


def _listing(folder: str) -> tuple[list[str], list[str]]:
    folders, images = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
                continue
            if entry.is_symlink() and os.path.isdir(entry):
                if not Path(folder).resolve().is_relative_to(Path(entry).resolve()):  # a link up would add strangers
                    folders.append(entry.name)
            elif entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif entry.name.lower().endswith(SUFFIXES):
                images.append(entry.name)
    return folders, images


def _walk(folder: str, visited: set[tuple[int, int]], skipped: list[Skipped] | None, depth: int) -> Iterator[ImageRef]:
    if depth > MAX_DEPTH:
        raise CtxError(f"{folder} is more than {MAX_DEPTH} folders deep. Give a folder nearer to the images.")
    try:
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) in visited:
            return
        visited.add((status.st_dev, status.st_ino))
        folders, images = _listing(folder)
    except OSError as error:
        if skipped is None:
            raise CtxError(f"Cannot list {folder}: {error.strerror}.") from error
        skipped.append(Skipped(folder, str(error.strerror)))
        return
    prefix = os.path.join(folder, "")
    for name in sorted(images):
        yield ImageRef(prefix + name)
    for name in sorted(folders):
        yield from _walk(prefix + name, visited, skipped, depth + 1)
