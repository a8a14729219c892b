"""The files that a user asks for. One replaces only another of its kind that ctx wrote, unless it is forced."""

import itertools
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ctx_core.errors import CtxError
from ctx_core.images import images_in
from ctx_core.storage.files import kind_of, replacing, writing_to


@dataclass(frozen=True)
class Output:
    """A kind of file."""

    flag: str
    kind: str
    recognises: Callable[[Path], bool]  # by its content, whether ctx wrote this regular file

    @classmethod
    def stored(cls, kind: str) -> "Output":
        return cls("`out`", kind, lambda path: kind_of(path) == kind)

    def check(self, path: Path, force: bool) -> None:
        """Refuses a path that may not or cannot be written. Call it before the work."""
        with writing_to(path):
            if path.exists():
                self._check_existing(path, force)
            elif _real(path).is_symlink():
                raise CtxError(f"Cannot write {path}: it is a link that leads in a circle.")
            check_folder(_real(path).parent, path)

    @contextmanager
    def writing(self, path: Path, force: bool) -> Iterator[Path]:
        """`replacing`, checked again at the last moment."""
        self.check(path, force)
        with replacing(path) as partial:
            yield partial
            self.check(path, force)

    def _check_existing(self, path: Path, force: bool) -> None:
        if not path.is_file():
            raise CtxError(f"{self.flag} {path} exists and is not a {self.kind}, nor any file. Choose another name.")
        if force:
            return
        way_out = "Choose another name, or replace it with `force`."
        if not self.recognises(path):
            raise CtxError(f"{self.flag} {path} exists and is not a {self.kind} as ctx wrote it. {way_out}")
        if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
            raise CtxError(f"{self.flag} {path} is read-only. {way_out}")


def check_folder(folder: Path, output: Path) -> None:
    """Refuses a folder that can be neither made nor written to."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise CtxError(f"Cannot write {output}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise CtxError(f"Cannot write {output}: the folder {nearest} is read-only.")


def check_apart(
    files: Mapping[str, Path | None],
    inputs: Iterable[object],
    folders: Mapping[str, Path | None] | None = None,
) -> None:
    """Refuses outputs, given by flag, that are in each other's way or would replace an input. No force lifts it."""
    outputs = {flag: path for flag, path in {**files, **(folders or {})}.items() if path}
    for (flag, path), (other_flag, other) in itertools.permutations(outputs.items(), 2):
        if flag in files and (_same(path, other) or _real(other).is_relative_to(_real(path))):
            raise CtxError(f"{flag} {path} and {other_flag} {other} need the same path. Give each its own.")
    paths = (given for given in inputs if isinstance(given, str | Path))
    existing = {flag: path for flag, path in files.items() if path and os.path.isfile(path)}
    for given, (flag, path) in itertools.product(paths, existing.items()):
        if _same(path, given) or (os.path.isdir(given) and _is_read_from(_real(path), _real(given))):
            raise CtxError(f"{flag} {path} is also an input. Choose another name.")


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _same(path: str | Path, other: str | Path) -> bool:
    return os.path.exists(path) and os.path.exists(other) and os.path.samefile(path, other)


def _is_read_from(path: Path, folder: Path) -> bool:
    """Whether it is an image in the folder, or a run's weights."""
    return path.is_relative_to(folder) and (
        any(image.path == str(path) for image in images_in(path.parent)) or kind_of(path) == "model"
    )
