"""The boxes of an ISO base media file (ISO/IEC 14496-12), which holds HEIF, AVIF or JPEG XL."""

import io
import struct
from collections.abc import Callable, Iterator

from ctx_core.images.stored import DAMAGED, UnreadableImage


def boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """The kind and content of each box, in order."""
    while len(data) >= 8:
        (size, kind), start = struct.unpack_from(">I4s", data), 8
        if size == 1:
            size, start = int.from_bytes(data[8:16]), 16
        size = max(size or len(data), start)
        yield kind, data[start:size]
        data = data[size:]


def first(data: memoryview, kind: bytes) -> memoryview:
    """The content of the first box of a kind, or nothing."""
    return next((content for each, content in boxes(data) if each == kind), data[:0])


def item_properties(meta: memoryview) -> dict[int, list[tuple[bytes, memoryview]]]:
    """The boxes that describe each item of a HEIF file, from those in its `meta` box."""
    properties = dict(enumerate(boxes(first(first(meta, b"iprp"), b"ipco")), 1))
    take = _fields(first(first(meta, b"iprp"), b"ipma"))
    id_bytes, link_bytes, described = 4 if take(1) else 2, 1 + take(3) % 2, {}
    essential = 1 << (8 * link_bytes - 1)
    for _ in range(take(4)):
        item, links = take(id_bytes), [take(link_bytes) % essential for _ in range(take(1))]
        described[item] = [properties[link] for link in links if link in properties]
    return described


def item_extents(meta: memoryview) -> Iterator[tuple[int, slice]]:
    """Each item, with a stretch of the file that holds its data."""
    take = _fields(first(meta, b"iloc"))
    version = take(4) >> 24
    (offset_bytes, length_bytes), (base_bytes, index_bytes) = divmod(take(1), 16), divmod(take(1), 16)
    id_bytes = 4 if version == 2 else 2
    for _ in range(take(id_bytes)):
        item, is_elsewhere = take(id_bytes), take(4 if version else 2)
        base, count = take(base_bytes), take(2)
        for _ in range(count if length_bytes else min(count, 1)):
            take(index_bytes if version else 0)
            start = base + take(offset_bytes)
            end = start + take(length_bytes)
            if not is_elsewhere:
                yield item, slice(start, end)


def _fields(box: memoryview) -> Callable[[int], int]:
    """A function that reads the next number, of so many bytes. A box that is absent reads as zeros."""
    stream = io.BytesIO(box)

    def take(size: int) -> int:
        if len(field := stream.read(size)) < size and box:
            raise UnreadableImage(DAMAGED)
        return int.from_bytes(field)

    return take
