"""Finds which way up a picture is, however damaged the rest of its metadata."""

import contextlib
import re
import struct

from PIL import Image

ORIENTATION_TAG = 274
INTEGER_TYPES = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i"}
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orientation_of(exif: bytes | None, xmp: bytes | None = None) -> int:
    if exif and (value := _from_exif(exif)):
        return value
    match = re.search(rb"""tiff:Orientation(?:=["']|>)([1-8])""", xmp) if xmp else None
    return int(match[1]) if match else 1


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(TURNS[orientation]) if orientation in TURNS else image


def _from_exif(exif: bytes) -> int | None:
    """Reads this one tag. Pillow's parser gives up, or warns, at the first odd tag before it."""
    if header := re.search(b"II|MM", exif[:16]):
        order, start = "<" if header[0] == b"II" else ">", header.start()
        with contextlib.suppress(struct.error):
            table = start + struct.unpack_from(order + "I", exif, start + 4)[0]
            for entry in range(struct.unpack_from(order + "H", exif, table)[0]):
                tag, kind, _, value = struct.unpack_from(order + "HHI4s", exif, table + 2 + 12 * entry)
                if tag == ORIENTATION_TAG and kind in INTEGER_TYPES:
                    return struct.unpack_from(order + INTEGER_TYPES[kind], value)[0]
    return None
