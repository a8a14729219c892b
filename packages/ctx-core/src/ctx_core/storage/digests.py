"""Names files by their content, reading only those that changed since the last time."""

import functools
import hashlib
import os
import stat
import struct
import time
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ctx_core.images import ImageRef, UnreadableImage, decode_image, load_image
from ctx_core.storage.store import FeatureStore

Key = TypeVar("Key", bound=Hashable)
DIGEST_BYTES = 16
BLOCK_BYTES, PHOTO_BYTES, LARGE_BYTES = 1 << 18, 1 << 15, 1 << 24
STAMP = struct.Struct("<QQqq")  # size, inode, and the times of the last write and the last change
SETTLED_NS = 2_000_000_000  # a file this fresh could change again within the same tick of a coarse clock


def digest_of(content: bytes) -> bytes:
    """The first 16 bytes of its SHA-256."""
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def digest_of_open_file(file: IO[bytes]) -> bytes:
    hasher = hashlib.sha256()
    while block := file.read(BLOCK_BYTES):
        hasher.update(block)
    return hasher.digest()[:DIGEST_BYTES]


def rows_by(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """The positions at which each key occurs."""
    rows: dict[Key, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return rows


def pack_digests(digests: Sequence[bytes]) -> Tensor:
    """[N, 16] bytes, for storing."""
    return torch.from_numpy(np.frombuffer(bytearray().join(digests), np.uint8).reshape(len(digests), DIGEST_BYTES))


def unpack_digests(packed: Tensor) -> list[bytes]:
    return [row.tobytes() for row in packed.numpy()]


def digest_files(paths: Sequence[str], store: FeatureStore) -> list[bytes | OSError]:
    """Each file's digest, or why it cannot be read."""
    here = os.path.join(os.getcwd(), "")
    names = [os.fsencode(path if os.path.isabs(path) else here + path) for path in paths]
    known, now = store.digests(names), time.time_ns()
    digests: dict[bytes, bytes | OSError] = {}
    unread: dict[bytes, os.stat_result] = {}
    for name in names:
        try:
            status = os.stat(name)
            if (record := known.get(name, b"")).startswith(_stamp(status)):
                digests[name] = record[STAMP.size :]
            elif stat.S_ISREG(status.st_mode):
                unread[name] = status
            else:
                digests[name] = OSError(0, "not a regular file")
        except OSError as error:
            digests[name] = error
    if unread:
        digests |= _read_digests(unread)
        settled = (name for name, status in unread.items() if now - status.st_mtime_ns > SETTLED_NS)
        if rows := [(name, _stamp(unread[name]), own) for name in settled if isinstance(own := digests[name], bytes)]:
            store.add_digests(rows)
    return [digests[name] for name in names]


def _stamp(status: os.stat_result) -> bytes:
    return STAMP.pack(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


def _read_digests(files: dict[bytes, os.stat_result]) -> dict[bytes, bytes | OSError]:
    """Photos are read by a thread a core. Small files are quicker one after another."""

    def read(names: list[bytes]) -> dict[bytes, bytes | OSError]:
        return {name: _digest_or_error(name, files[name]) for name in names}

    photos = [name for name, status in files.items() if status.st_size > PHOTO_BYTES]
    digests = read([name for name, status in files.items() if status.st_size <= PHOTO_BYTES])
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        for share in pool.map(read, [photos[first::threads] for first in range(min(threads, len(photos)))]):
            digests |= share
    return digests


def _digest_or_error(name: bytes, status: os.stat_result) -> bytes | OSError:
    try:
        return (_remembered_digest if status.st_size > LARGE_BYTES else _read_digest)(name, _stamp(status))
    except OSError as error:
        return error


def _read_digest(name: bytes, stamp: bytes) -> bytes:
    with open(name, "rb", buffering=0) as file:
        return digest_of_open_file(file)


_remembered_digest = functools.lru_cache(4096)(_read_digest)  # for when the store cannot remember it


def image_keys(images: Sequence[ImageRef], store: FeatureStore) -> list[bytes | OSError]:
    """What the store files each image under: its digest, then any box, view and time. Or why it cannot be read."""
    paths = list(dict.fromkeys(image.path for image in images if not image.content))
    files = dict(zip(paths, digest_files(paths, store), strict=True))
    digests = (digest_of(image.content()) if image.content else files[image.path] for image in images)
    return [
        digest + f"{tuple(image.box or ())} {image.view}{'' if image.time is None else f' {image.time}'}".encode()
        if (image.box or image.view or image.time is not None) and isinstance(digest, bytes)
        else digest
        for digest, image in zip(digests, images, strict=True)
    ]


def load_keyed(key: bytes, image: ImageRef, size: int | None) -> Image.Image:
    """As `load_image`, and makes sure that the file still has the content that `key` names."""
    if image.time is None:
        with image.open() as file:
            picture = decode_image(file, image.box, size)
            file.seek(0)
            unchanged = key.startswith(digest_of_open_file(file))
    else:
        picture = load_image(image, size)
        with FeatureStore() as store:
            unchanged = image_keys([image], store) == [key]
    if not unchanged:
        raise UnreadableImage("changed while it was being read")
    return picture


def key_digest(key: bytes) -> bytes:
    return key if len(key) == DIGEST_BYTES else digest_of(key)


def file_fingerprint(path: Path) -> str:
    """A weight file's digest as text. It costs one `stat` once the file is known."""
    with FeatureStore() as store:
        [digest] = digest_files([str(path)], store)
    if isinstance(digest, OSError):
        raise digest
    return digest.hex()
