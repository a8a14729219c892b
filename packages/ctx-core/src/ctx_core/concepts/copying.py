"""Copies files into a folder without ever replacing one."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ctx_core.errors import CtxError
from ctx_core.features.digests import digest_of_open_file
from ctx_core.images import Skipped

LONGEST_STEM = 200  # bytes; leaves room for a digest and a suffix


def copy_into(folder: Path, files: Iterable[tuple[str, str | None]]) -> tuple[int, list[Skipped]]:
    """Copies each (path, subfolder). Returns how many files are new, and those that could not be read."""
    copied, skipped = 0, []
    for path, label in files:
        try:
            digest = _digest(path)
        except OSError as error:
            skipped.append(Skipped(path, f"not copied: {error.strerror}"))
            continue
        try:
            copied += _copy(Path(path), digest, folder if label is None else folder / _folder_name(label))
        except OSError as error:
            raise CtxError(f"Cannot copy {path} into {folder}: {error.strerror}. Choose another --copy-to.") from error
    return copied, skipped


def _copy(source: Path, digest: str, folder: Path) -> bool:
    """False if it is there already. Where another file has its name, the copy's name gains part of its digest."""
    folder.mkdir(parents=True, exist_ok=True)
    stem = os.fsdecode(os.fsencode(source.stem)[:LONGEST_STEM])
    for name in (source.name, *(f"{stem}-{digest[:length]}{source.suffix}" for length in (8, 32))):
        if not os.path.lexists(target := folder / name):
            _write_new(source, target)
            return True
        with suppress(OSError):
            if target.is_file() and _digest(target) == digest:
                return False
    raise FileExistsError(0, "other files have all the names it could take")


def _write_new(source: Path, target: Path) -> None:
    """The name is claimed exclusively, and only once the whole copy is ready to take its place."""
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        shutil.copy2(source, partial)
        target.touch(exist_ok=False)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return digest_of_open_file(file).hex()


def _folder_name(label: str) -> str:
    """A label comes from a file that anyone may have written, and must not lead out of the folder."""
    return re.sub(r"^\.|[/\\:\x00-\x1f]", "_", label)[: LONGEST_STEM // 4] or "_"
