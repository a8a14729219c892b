"""Lists the image files under a path."""

import io
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from ctx_core.errors import CtxError
from ctx_core.images import names

MAX_DEPTH = 100
MAX_NAMED = 4  # videos, or pictures of other formats, that are reported one by one


class Box(NamedTuple):
    """A part of an image, in its stored pixels."""

    left: int
    top: int
    right: int
    bottom: int
    margin: int = 0  # white pixels to add around the part


class Region(NamedTuple):
    """A part of a picture, as shares of its upright width and height."""

    left: float
    top: float
    right: float
    bottom: float


class ImageRef(NamedTuple):
    """A file, or a part of it. View 0 is the image itself; others are seeded augmentations."""

    path: str
    box: Box | None = None
    view: int = 0
    content: Callable[[], bytes] | None = None  # for an image that came from memory; its path is only a name
    time: float | None = None  # for a frame of a video, in seconds

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content()) if self.content else open(self.path, "rb")


class Skipped(NamedTuple):
    """A file or folder that was left out, and why."""

    path: str
    reason: str


class _Listing(NamedTuple):
    """The names in one folder, each list in order."""

    folders: list[str]
    images: list[str]
    videos: list[str]
    others: list[str]  # pictures in formats that are not read

    def split(self, videos: bool) -> tuple[list[str], list[str]]:
        """The files to read, and those to leave out."""
        return (self.images + self.videos, self.others) if videos else (self.images, self.others + self.videos)


def find_images(*paths: str | Path, skipped: list[Skipped] | None = None, videos: bool = False) -> Iterator[ImageRef]:
    """The given files, and the images in the given folders at any depth, in order of name, each once.

    Pictures in other formats are added to `skipped`, by name or as a count, as are videos unless they are asked for.
    So is a subfolder that cannot be listed; without that list it is an error.
    """
    for path in paths:
        if not os.path.exists(path):
            raise CtxError(f"{path} does not exist.")
    visited: set[tuple[int, int]] = set()
    given = {os.path.abspath(path): str(path) for path in paths}

    def is_new(file: str) -> bool:
        return len(given) == 1 or os.path.abspath(file) not in given

    for path in given.values():
        if not os.path.isdir(path):
            yield ImageRef(path)
            continue
        others: list[str] = []
        for prefix, listing in _walk(path, visited, skipped, 0):
            read, left = listing.split(videos)
            yield from (ImageRef(prefix + name) for name in read if is_new(prefix + name))
            others += (prefix + name for name in left if is_new(prefix + name))
        if skipped is not None:
            skipped += _left_out(path, others)


def subfolders(folder: Path) -> list[Path]:
    """The folders directly inside `folder` that may hold data, in order of name."""
    return [folder / name for name in _listing(os.fspath(folder)).folders] if folder.is_dir() else []


def images_in(folder: Path, videos: bool = False) -> list[ImageRef]:
    """The images directly inside `folder`, in order of name; then, if they are asked for, the videos."""
    images = _listing(os.fspath(folder)).split(videos)[0] if folder.is_dir() else []
    return [ImageRef(os.path.join(folder, name)) for name in images]


def _listing(folder: str) -> _Listing:
    folders, images, videos, others = [], [], [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and os.path.isdir(entry)):
                if not (names.is_housekeeping(folder, entry.name) or _leads_up(entry)):
                    folders.append(entry.name)
            elif (suffix := names.suffix(entry.name)) in names.READ:
                images.append(entry.name)
            elif suffix in names.VIDEOS:
                videos.append(entry.name)
            elif suffix in names.OTHER_PICTURES:
                others.append(entry.name)
    return _Listing(sorted(folders), sorted(_without_raw_twins(images)), sorted(videos), sorted(others))


def _leads_up(entry: os.DirEntry[str]) -> bool:
    """A link to a folder above it would add strangers."""
    return entry.is_symlink() and Path(entry).parent.resolve().is_relative_to(Path(entry).resolve())


def _without_raw_twins(images: list[str]) -> set[str]:
    """A RAW file beside the JPEG or HEIF of the same shot is the same photo."""
    raws = [name for name in images if names.suffix(name) in names.RAW]
    developed = {names.shot(name) for name in images if names.suffix(name) in names.DEVELOPED} if raws else set()
    return set(images) - {name for name in raws if names.shot(name) in developed}


def _walk(
    folder: str, visited: set[tuple[int, int]], skipped: list[Skipped] | None, depth: int
) -> Iterator[tuple[str, _Listing]]:
    """Each folder once, as the prefix of its paths and its listing."""
    if depth > MAX_DEPTH:
        raise CtxError(f"{folder} is more than {MAX_DEPTH} folders deep. Give a folder nearer to the images.")
    try:
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) in visited:
            return
        visited.add((status.st_dev, status.st_ino))
        listing = _listing(folder)
    except OSError as error:
        if skipped is None:
            raise CtxError(f"Cannot list {folder}: {error.strerror}.") from error
        skipped.append(Skipped(folder, str(error.strerror)))
        return
    prefix = os.path.join(folder, "")
    yield prefix, listing
    for name in listing.folders:
        yield from _walk(prefix + name, visited, skipped, depth + 1)


def _left_out(folder: str, files: list[str]) -> Iterator[Skipped]:
    """Many files of a kind are one entry, so that they do not bury the reports of damaged photos."""
    for suffixes, kind in ((names.OTHER_PICTURES, "pictures in other formats"), (names.VIDEOS, "videos")):
        found = [file for file in files if names.suffix(file) in suffixes]
        if len(found) <= MAX_NAMED:
            yield from (Skipped(file, f"{kind} are not read") for file in found)
        else:
            counts = ", ".join(f"{n:,} {suffix}" for suffix, n in Counter(map(names.suffix, found)).most_common())
            yield Skipped(folder, f"{len(found):,} {kind} are not read ({counts})")
