"""HEIF and AVIF. Their boxes, not their EXIF tags, say how they are cropped and turned."""

import io
import struct
from typing import IO

import numpy as np
from PIL import Image

from ctx_core.images.colour import from_cicp
from ctx_core.images.depth import from_samples
from ctx_core.images.formats.boxes import first, item_extents, item_properties
from ctx_core.images.orientation import orientation_of
from ctx_core.images.stored import DAMAGED, Stored, UnreadableImage, loaded, read_whole


def read(file: IO[bytes], size: int | None) -> Stored:
    data = memoryview(bytearray(read_whole(file)))
    meta = first(data, b"meta")[4:]
    described = item_properties(meta)
    properties = described.get(int.from_bytes(first(meta, b"pitm")[4:]), [])
    coded = {item for item, boxes in described.items() if {b"av1C", b"hvcC"} & dict(boxes).keys()}
    if any(item in coded and _is_zeroed(bytes(data[extent])) for item, extent in item_extents(meta)):
        raise UnreadableImage(DAMAGED)
    if b"avi" in bytes(first(data, b"ftyp")):
        from PIL.AvifImagePlugin import AvifImageFile

        items = first(meta, b"iinf")
        items[:] = bytes(items).replace(b"\0\0Exif", b"\0\0skip")  # libavif refuses a file for its EXIF
        image = loaded(AvifImageFile(io.BytesIO(data)))
        info = image.info
        orientation = orientation_of(info.get("exif"))  # Pillow makes this tag from the boxes
        image = _clean_aperture(image, dict(properties).get(b"clap"))
    else:
        from pillow_heif import HeifImageFile

        try:
            image = HeifImageFile(io.BytesIO(data))  # libheif crops and turns
        except SyntaxError as error:
            raise UnreadableImage(DAMAGED) from error
        if size:
            image.draft(None, (size, size))
        image, info, orientation = loaded(image), image.info, 1
    if image.mode == "I;16":
        image = from_samples(np.asarray(image), 65535)
    if (reduction := min(image.size) // size if size else 1) > 1:  # before colours are converted, which is slow
        image = image.reduce(reduction)
    profile = info.get("icc_profile")
    for kind, content in properties:
        if kind == b"colr" and content[:4] == b"nclx" and not profile:
            image = from_cicp(image, *struct.unpack_from(">HH", content, 4))
    return Stored(image, orientation, profile, max(1, reduction))


def _is_zeroed(code: bytes) -> bool:
    """Both decoders would paint zeros as a picture. Both codes end with a set bit, and spend little on a flat area."""
    return code.endswith(bytes(16)) or bytes(max(1024, len(code) // 16)) in code


def _clean_aperture(image: Image.Image, box: memoryview | None) -> Image.Image:
    """The box holds four fractions: a size, and an offset from the centre. One that does not fit is ignored."""
    numbers = struct.unpack(">8i", box) if box and len(box) == 32 else (0, 0)
    if not all(numbers[1::2]):
        return image
    width, height, x, y = (top / bottom for top, bottom in zip(numbers[::2], numbers[1::2], strict=True))
    left, top = int((image.width - width) / 2 + x), int((image.height - height) / 2 + y)
    right, bottom = left + round(width), top + round(height)
    fits = 0 <= left < right <= image.width and 0 <= top < bottom <= image.height
    return image.crop((left, top, right, bottom)) if fits else image
