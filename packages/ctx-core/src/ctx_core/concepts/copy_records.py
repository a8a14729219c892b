"""The record that a folder inside a library keeps of the copies in it, so that they are not ranked as new photos."""

import functools
import json
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from ctx_core.images import ImageRef
from ctx_core.storage.digests import digest_files
from ctx_core.storage.store import FeatureStore

RECORD = ".ctx-copies"  # a line of JSON a copy: its path from the folder, and its digest


def record_copy(folder: Path, copy: Path, digest: bytes) -> None:
    """One appended line, so that processes need no lock."""
    with open(folder / RECORD, "a") as file:
        file.write(json.dumps([str(copy.relative_to(folder)), digest.hex()]) + "\n")


def recorded_copies(folder: str | Path) -> dict[str, set[bytes]]:
    """By path from the folder, the digests of what ctx has put there."""
    copies: dict[str, set[bytes]] = {}
    if os.path.isfile(record := os.path.join(folder, RECORD)):
        with suppress(OSError), open(record, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    name, digest = json.loads(line)
                    copies.setdefault(name, set()).add(bytes.fromhex(digest))
    return copies


def original_rows(images: Sequence[ImageRef], named: Collection[str]) -> list[int]:
    """All rows but the links and unchanged copies. Those stay too if they or their folder are `named`, by real path."""

    @functools.cache
    def copies_in(folder: str) -> dict[str, set[bytes]]:
        parent, label = os.path.split(real := os.path.realpath(folder))
        if real in named:
            return {}
        of_class = {} if parent in named else recorded_copies(parent)
        own = {os.path.basename(name): each for name, each in of_class.items() if os.path.dirname(name) == label}
        return own | recorded_copies(real)

    listed = {}
    for row, image in enumerate(images):
        folder, name = os.path.split(image.path)
        if (digests := copies_in(folder).get(name)) and os.path.realpath(image.path) not in named:
            listed[row] = digests
    found = digests_of([images[row].path for row in listed])
    copies = {
        row
        for row, digest in zip(listed, found, strict=True)
        if digest in listed[row] or os.path.islink(images[row].path)
    }
    return [row for row in range(len(images)) if row not in copies]


def digests_of(paths: Sequence[str]) -> list[bytes | OSError]:
    if not paths:
        return []
    with FeatureStore() as store:
        return digest_files(paths, store)
