"""Copies files into a folder without ever replacing one. Any number of processes may do so at once."""

import fcntl
import logging
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctx_core.concepts.copy_records import digests_of, record_copy, recorded_copies
from ctx_core.errors import CtxError
from ctx_core.images import Skipped, images_in, subfolders
from ctx_core.storage.digests import digest_of_open_file

LONGEST_STEM = 200  # bytes; leaves room for a digest and a suffix
log = logging.getLogger(__name__)


class Ranked(NamedTuple):
    path: str
    digest: bytes
    labels: Sequence[str | None]  # of the subfolders where it belongs; none unless it matches


class Destination:
    """A folder for matches. Inside one of the `library` folders, it keeps a record of its copies."""

    def __init__(self, folder: Path, library: Iterable[str]) -> None:
        self.folder = folder
        self.keeps_record = any(
            Path(spell(folder)).is_relative_to(spell(each))
            for each in library
            for spell in (os.path.abspath, os.path.realpath)
        )
        self._wanted: set[str] = set()

    def fill(self, files: Iterable[tuple[str, str | None]]) -> tuple[int, list[Skipped]]:
        """Copies each (path, subfolder). Returns how many files are new, and those that could not be read."""
        copied, skipped = 0, []
        for path, label in files:
            try:
                digest = _digest(path)
            except OSError as error:
                skipped.append(Skipped(path, f"not copied: {error.strerror}"))
                continue
            try:
                copied += self._copy(Path(path), digest, self._subfolder(label))
            except OSError as error:
                message = f"Cannot copy {path} into {self.folder}: {error.strerror}. Choose another `copy_to`."
                raise CtxError(message) from error
        return copied, skipped

    def note_leftovers(self, ranked: Iterable[Ranked], by_class: bool) -> None:
        """After `fill`, says how many other images are there, and how many of them are copies that no longer match."""
        folders = [self.folder, *(subfolders(self.folder) if by_class else [])]
        paths = [str(Path(image.path)) for folder in folders for image in images_in(folder)]
        if not (paths := [path for path in paths if path not in self._wanted]):
            return
        digests, recorded = digests_of(paths), recorded_copies(self.folder)
        held, matching, originals = set(digests), set(), set()
        for each in (each for each in ranked if each.digest in held):
            matching.update((each.digest, self._subfolder(label)) for label in each.labels)
            if not Path(each.path).resolve().is_relative_to(self.folder.resolve()):
                originals.add(each.digest)
        stale = sum(
            (digest in originals or digest in recorded.get(os.path.relpath(path, self.folder), ()))
            and (digest, Path(path).parent) not in matching
            for path, digest in zip(paths, digests, strict=True)
        )
        if stale:
            what = "file in %s no longer matches" if stale == 1 else "files in %s no longer match"
            log.warning(f"{stale:,} {what}. Nothing was deleted.", self.folder)
        if others := len(paths) - stale:
            log.info("Other images in %s, which this run did not choose: %s.", self.folder, f"{others:,}")

    def _subfolder(self, label: str | None) -> Path:
        """A label comes from a file that anyone may have written, and must not lead out of the folder."""
        if label is None:
            return self.folder
        return self.folder / (re.sub(r"^\.|[/\\:\x00-\x1f]", "_", label)[: LONGEST_STEM // 4] or "_")

    def _copy(self, source: Path, digest: bytes, folder: Path) -> bool:
        """False if it is there already. Where another file has its name, the copy's name gains part of its digest."""
        folder.mkdir(parents=True, exist_ok=True)
        stem = os.fsdecode(os.fsencode(source.stem)[:LONGEST_STEM])
        names = source.name, *(f"{stem}-{digest.hex()[:length]}{source.suffix}" for length in (8, 32))
        targets = [folder / name for name in names]
        for target in sorted(targets, key=lambda target: not _holds(target, digest)):
            is_new = not os.path.lexists(target) and self._write_new(source, digest, target)
            if is_new or _holds(target, digest):
                self._wanted.add(str(target))
                return is_new
        raise FileExistsError(0, "other files have all the names it could take")

    def _write_new(self, source: Path, digest: bytes, target: Path) -> bool:
        """The whole copy appears in one step. False if another process took the name first."""
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            shutil.copy2(source, partial)
            if self.keeps_record:
                record_copy(self.folder, target, digest)
            return _claim(partial, target)
        finally:
            partial.unlink(missing_ok=True)


def _claim(partial: Path, target: Path) -> bool:
    with suppress(OSError):
        os.link(partial, target)
        return True
    if os.path.lexists(target):
        return False
    folder = os.open(target.parent, os.O_RDONLY)  # a disk without hard links, such as exFAT: take turns instead
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if is_free := not os.path.lexists(target):
            partial.rename(target)
        return is_free
    finally:
        os.close(folder)


def _holds(path: Path, digest: bytes) -> bool:
    with suppress(OSError):
        return path.is_file() and _digest(path) == digest
    return False


def _digest(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return digest_of_open_file(file)
