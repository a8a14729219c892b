"""PNG. Only the chunks that hold pixels reach a decoder, so that no other can cost the picture."""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from ctx_core.images.colour import from_cicp
from ctx_core.images.depth import from_samples
from ctx_core.images.orientation import orientation_of
from ctx_core.images.stored import DAMAGED, Stored, UnreadableImage, check_size, loaded, read_whole

MAX_METADATA = 2**24  # bytes, unpacked
TRANSPARENCY_BYTES = {0: [2], 2: [6], 3: range(1, 257)}  # by colour type
EXIF_IN_HEX, XMP = b"Raw profile type exif", b"XML:com.adobe.xmp"


def read(file: IO[bytes], size: int | None) -> Stored:
    data = read_whole(file)
    pixels, is_sound = [], True
    chunks: dict[bytes, bytes] = {}
    texts: dict[bytes, bytes] = {}
    for kind, chunk, length in _chunks(data):
        if kind == b"IDAT":
            pixels.append(chunk)
            is_cut = len(chunk) < length + 12  # the decoder notices if rows are missing
            is_sound &= is_cut or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            keyword, _, rest = bytes(chunk[8 : 8 + length]).partition(b"\0")
            if keyword in (EXIF_IN_HEX, XMP) and keyword not in texts:
                texts[keyword] = _text(kind, rest)
        elif kind in (b"IHDR", b"PLTE") and zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise UnreadableImage(DAMAGED)
        else:
            chunks.setdefault(kind, bytes(chunk[8 : 8 + length]))
    if b"IHDR" not in chunks or not pixels:
        raise UnreadableImage(DAMAGED)
    width, height, bits, colour_type = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    check_size(width, height)
    if not (is_sound or _has_right_checksum(pixels, 9 * width * height + 64)):
        raise UnreadableImage(DAMAGED)
    if len(chunks.get(b"tRNS", b"")) not in TRANSPARENCY_BYTES.get(colour_type, ()):
        chunks.pop(b"tRNS", None)

    header = [data[:8], *(_chunk(kind, chunks[kind]) for kind in (b"IHDR", b"PLTE", b"tRNS") if kind in chunks)]
    if bits == 16 and (colour_type or b"tRNS" in chunks):  # Pillow keeps only the high byte of a colour
        from imagecodecs import png_decode

        image = from_samples(png_decode(b"".join([*header, _chunk(b"IDAT", _stream(pixels)), _chunk(b"IEND", b"")])))
    else:
        image = loaded(PngImageFile(io.BytesIO(b"".join([*header, *pixels]))))
        image = from_samples(np.asarray(image)) if bits == 16 else image
    profile = _inflate(chunks[b"iCCP"].partition(b"\0")[2][1:]) if b"iCCP" in chunks else None
    if not profile and len(chunks.get(b"cICP", b"")) == 4:
        image = from_cicp(image, *chunks[b"cICP"][:2])
    exif = chunks.get(b"eXIf")
    with contextlib.suppress(ValueError):
        exif = exif or bytes.fromhex(texts.get(EXIF_IN_HEX, b"").split(b"\n", 3)[-1].decode())
    return Stored(image, orientation_of(exif, texts.get(XMP)), profile)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview, int]]:
    """The kind, all the bytes and the declared length of each chunk."""
    start, view = 8, memoryview(data)
    while (kind := data[start + 4 : start + 8]).strip(b"\0") and kind != b"IEND":
        length = int.from_bytes(data[start : start + 4])
        yield kind, view[start : start + length + 12], length
        start += length + 12


def _chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def _stream(pixels: list[memoryview]) -> bytes:
    return b"".join(chunk[8 : 8 + int.from_bytes(chunk[:4])] for chunk in pixels)


def _has_right_checksum(pixels: list[memoryview], limit: int) -> bool:
    """Whether the compressed stream is whole by its own checksum, which Pillow may not reach."""
    stream = zlib.decompressobj()
    with contextlib.suppress(zlib.error):
        stream.decompress(_stream(pixels), limit)
    return stream.eof


def _text(kind: bytes, rest: bytes) -> bytes:
    """A text chunk's content, from what follows its keyword."""
    if kind == b"iTXt":
        text = rest[2:].split(b"\0", 2)[-1]
        return _inflate(text) if rest.startswith(b"\1") else text
    return _inflate(rest[1:]) if kind == b"zTXt" else rest


def _inflate(packed: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(packed, MAX_METADATA)
    except zlib.error:
        return b""
