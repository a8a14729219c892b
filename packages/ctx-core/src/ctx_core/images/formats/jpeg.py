"""JPEG and MPO. Metadata is taken out before a decoder sees it, and libjpeg's warnings tell what is missing."""

import io
import itertools
import math
import re
from typing import IO, NamedTuple

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from ctx_core.images.depth import from_samples
from ctx_core.images.orientation import orientation_of
from ctx_core.images.stored import DAMAGED, MAX_PIXELS, Stored, UnreadableImage, check_size, loaded, read_whole

MAX_JPEG_PIXELS = 450_000_000  # before reduction
START, END = b"\xff\xd8", b"\xff\xd9"
SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
SCAN, APP0, APP1, APP2, APP14 = 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
HUFFMAN_FRAMES, PROGRESSIVE_FRAMES = (0xC0, 0xC1, 0xC2), (0xC2, 0xCA)
JFIF = b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0"
LOST_DATA = re.compile("premature end|bad huffman|bad arithmetic|instead of RST", re.IGNORECASE)


class Parts(NamedTuple):
    header: bytes  # only what decoding needs
    scans: memoryview  # from the first scan to the end of the file
    width: int
    height: int
    channels: int
    bits: int
    frame: int  # the marker that names the coding process
    orientation: int
    profile: bytes


def read(file: IO[bytes], size: int | None) -> Stored:
    return decode(split(read_whole(file)), size)


def split(data: bytes, start: int = 0) -> Parts:
    header, exif, xmp, profile, frame = [START], b"", b"", [], None
    while (found := SEGMENT.search(data, start)) and (marker := found[0][1]) != SCAN:
        start = found.end() + max(2, int.from_bytes(data[found.end() : found.end() + 2]))
        body = data[found.end() + 2 : start]
        if marker < APP0 or (marker == APP14 and body.startswith(b"Adobe") and len(body) >= 12):
            header.append(data[found.start() : start])
            if marker < 0xD0 and marker not in (0xC4, 0xC8, 0xCC) and len(body) > 5:
                frame = int.from_bytes(body[3:5]), int.from_bytes(body[1:3]), body[5], body[0], marker
        elif marker == APP0 and body.startswith(b"JFIF"):  # says that the colours are YCbCr
            header.append(JFIF)
        elif marker == APP1 and body.startswith(b"Exif\0"):
            exif += body[6:]
        elif marker == APP1 and body.startswith(b"http://ns.adobe.com/xap/"):
            xmp = body
        elif marker == APP2 and body.startswith(b"ICC_PROFILE\0"):
            profile.append(body)
    if not found or not frame:
        raise UnreadableImage(DAMAGED)
    icc = b"".join(piece[14:] for piece in sorted(profile))
    return Parts(b"".join(header), memoryview(data)[found.start() :], *frame, orientation_of(exif, xmp), icc)


def decode(parts: Parts, size: int | None) -> Stored:
    if parts.bits != 8 or parts.frame % 4 == 3:  # deep or lossless; a decoder that reduces the latter crashes
        return Stored(_whole(parts), parts.orientation, parts.profile)
    check_size(parts.width, parts.height, MAX_JPEG_PIXELS)
    spare = min(parts.width, parts.height) // size if size else 1
    needed = next(n for n in (1, 2, 4) if math.prod(_reduced(parts, n)) <= MAX_PIXELS)
    reduction = max(n for n in (1, 2, 4, 8) if n <= max(spare, needed))
    image, warning = _strictly(parts, parts.scans, reduction)
    if warning or not image:
        scans = _mended(parts) if warning else parts.scans
        image = JpegImageFile(io.BytesIO(parts.header + scans))
        image.draft(None, (max(1, parts.width // reduction), max(1, parts.height // reduction)))
    return Stored(loaded(image), parts.orientation, parts.profile, reduction)


def _whole(parts: Parts) -> Image.Image:
    from imagecodecs import jpeg8_decode

    check_size(parts.width, parts.height)
    if END not in bytes(parts.scans):
        raise UnreadableImage(DAMAGED)
    return from_samples(jpeg8_decode(parts.header + parts.scans), 2**parts.bits - 1 if parts.bits < 16 else None)


def _reduced(parts: Parts, reduction: int) -> tuple[int, int]:
    return -(-parts.width // reduction), -(-parts.height // reduction)


def _strictly(parts: Parts, scans: bytes | memoryview, reduction: int) -> tuple[Image.Image | None, str]:
    """The picture, or libjpeg's first warning. Pillow hides those, and fills what is lost with grey."""
    try:
        from simplejpeg import decode_jpeg
    except ImportError:  # an offline install without dependencies
        return None, ""
    space, mode = {1: ("GRAY", "L"), 4: ("CMYK", "CMYK")}.get(parts.channels, ("RGB", "RGB"))
    width, height = _reduced(parts, reduction) if reduction > 1 else (0, 0)
    try:
        pixels = decode_jpeg(parts.header + scans, space, min_width=width, min_height=height, strict=True)
    except ValueError as error:
        return None, str(error)
    layout = "CMYK;I" if mode == "CMYK" else mode
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.data, "raw", layout), ""


def _mended(parts: Parts) -> bytes:
    """The scans in a form that Pillow reads, unless pixels are lost."""
    scans, end, _ = bytes(parts.scans).partition(END)
    is_silent = parts.frame not in HUFFMAN_FRAMES  # an arithmetic code may stop anywhere without a warning
    if (is_silent and not end) or not _has_every_scan(parts, scans):
        raise UnreadableImage(DAMAGED)
    if not _strictly(parts, scans + END, 8)[1]:
        return scans + END
    # Zeros decode as picture, so only a few may stand. Some cameras end their last block a few bits early.
    kept = scans.rstrip(b"\0")
    trimmed = kept + bytes(16) if end else scans[: len(kept) + 8]
    warning = _strictly(parts, trimmed + END, 8)[1]
    if "extraneous" in warning and bytes(256) in kept:
        raise UnreadableImage(DAMAGED)
    if unread := re.search(r"(\d+) extraneous bytes before marker 0xd9", warning):
        warning = _strictly(parts, trimmed[: -int(unread[1])] + END, 8)[1]
    if LOST_DATA.search(warning):
        raise UnreadableImage(DAMAGED)
    if not warning:
        return trimmed + END
    return scans + END if end else kept  # this warning hides later ones, but Pillow notices if the data runs out


def _has_every_scan(parts: Parts, scans: bytes) -> bool:
    """libjpeg says nothing of a file that is cut between two scans."""
    finished: set[tuple[int, int]] = set()
    for found in re.finditer(rb"\xff\xda\0.([\1-\4])", scans, re.DOTALL):
        *components, first, last, bits = scans[found.end() : found.end() + 2 * found[1][0] + 3]
        if parts.frame not in PROGRESSIVE_FRAMES:
            first, last, bits = 0, 63, 0
        if not bits & 15:
            finished.update(itertools.product(components[::2], range(first, last + 1)))
    return len(finished) >= 64 * parts.channels
