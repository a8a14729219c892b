"""Copies or links files into a folder without ever replacing one. Any number of processes may do so at once."""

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
from ctx_core.storage.digests import digest_files
from ctx_core.storage.store import FeatureStore

LONGEST_STEM = 200  # bytes; leaves room for a digest and a suffix
log = logging.getLogger(__name__)


class Ranked(NamedTuple):
    path: str
    digest: bytes | None  # of the file, if that is known
    labels: Sequence[str | None]  # of the subfolders where it belongs; none unless it matches


class Destination:
    """A folder for matches. Inside one of the `library` folders, it keeps a record of its copies."""

    def __init__(self, folder: Path, library: Iterable[str], links: bool = False) -> None:
        self.folder, self.links = folder, links
        self.keeps_record = any(
            Path(spell(folder)).is_relative_to(spell(each))
            for each in library
            for spell in (os.path.abspath, os.path.realpath)
        )
        self._wanted: set[str] = set()

    def fill(self, files: Iterable[tuple[str, str | None]]) -> tuple[int, list[Skipped]]:
        """Copies or links each (path, subfolder). Returns how many files are new, and those that could not be read."""
        verb, done = ("link", "linked") if self.links else ("copy", "copied")
        new, skipped = 0, {}
        with FeatureStore() as store:
            for path, label in files:
                [digest] = digest_files([path], store)
                if isinstance(digest, OSError):
                    skipped[path] = Skipped(path, f"not {done}: {digest.strerror}")
                    continue
                try:
                    new += self._place(Path(path), digest, self._subfolder(label), store)
                except OSError as error:
                    message = f"Cannot {verb} {path} into {self.folder}: {error.strerror}. Choose another `{verb}_to`."
                    raise CtxError(message) from error
        return new, list(skipped.values())

    def note_leftovers(self, ranked: Iterable[Ranked], by_class: bool) -> None:
        """After `fill`, says how many other images are there, and how many of them are copies that no longer match."""
        folders = [self.folder, *(subfolders(self.folder) if by_class else [])]
        paths = [str(Path(image.path)) for folder in folders for image in images_in(folder, videos=True)]
        if not (paths := [path for path in paths if path not in self._wanted]):
            return
        digests, recorded = digests_of(paths), recorded_copies(self.folder)
        held = set(digests)
        matching: set[tuple[object, Path]] = set()
        originals: set[object] = set()
        for each in ranked:
            if (digest := each.digest or digests_of([each.path])[0]) not in held:
                continue
            matching.update((digest, self._subfolder(label)) for label in each.labels)
            if not Path(each.path).resolve().is_relative_to(self.folder.resolve()):
                originals.add(digest)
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

    def _place(self, source: Path, digest: bytes, folder: Path, store: FeatureStore) -> bool:
        """False if it is there already. Where another file has its name, the copy's name gains part of its digest."""

        def holds(target: Path) -> bool:  # a link is no copy: it is lost with its original
            return (self.links or not target.is_symlink()) and digest_files([str(target)], store) == [digest]

        write = self._link_new if self.links else self._copy_new
        folder.mkdir(parents=True, exist_ok=True)
        stem = os.fsdecode(os.fsencode(source.stem)[:LONGEST_STEM])
        names = source.name, *(f"{stem}-{digest.hex()[:length]}{source.suffix}" for length in (8, 32))
        targets = [folder / name for name in names]
        for target in sorted(targets, key=lambda target: not holds(target)):
            is_new = not os.path.lexists(target) and write(source, digest, target)
            if is_new or holds(target):
                self._wanted.add(str(target))
                return is_new
        raise FileExistsError(0, "other files have all the names it could take")

    def _link_new(self, source: Path, digest: bytes, target: Path) -> bool:
        """Inside the library a link is relative, so that both can move. False if another process took the name."""
        original = os.path.realpath(source)
        if self.keeps_record:
            record_copy(self.folder, target, digest)
        with suppress(FileExistsError):
            target.symlink_to(os.path.relpath(original, target.parent.resolve()) if self.keeps_record else original)
            return True
        return False

    def _copy_new(self, source: Path, digest: bytes, target: Path) -> bool:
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
