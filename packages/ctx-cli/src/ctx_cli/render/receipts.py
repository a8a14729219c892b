"""What this machine wrote, so that a text file is replaced only while nobody has edited it."""

import os
from contextlib import suppress
from pathlib import Path

from ctx_core import CtxError
from ctx_core.storage import digest_of, file_fingerprint, write_bytes
from ctx_core.storage.store import cache_folder


def keep_receipt(path: Path) -> None:
    with suppress(CtxError):
        write_bytes(_receipt(path), file_fingerprint(path).encode())


def is_unchanged(path: Path) -> bool | None:
    """None if there is no receipt."""
    try:
        return _receipt(path).read_text() == file_fingerprint(path)
    except OSError:
        return None


def _receipt(path: Path) -> Path:
    return cache_folder() / "written" / digest_of(os.fsencode(path.resolve())).hex()
