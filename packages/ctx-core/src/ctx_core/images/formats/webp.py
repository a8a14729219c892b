"""WebP. An animation is its first frame."""

import io
from typing import IO

from PIL import Image

from ctx_core.images.orientation import orientation_of
from ctx_core.images.stored import DAMAGED, Stored, UnreadableImage, loaded, read_whole


def read(file: IO[bytes], size: int | None) -> Stored:
    data = read_whole(file)
    image = _decode(data)
    if _is_zeroed(data, image):
        raise UnreadableImage(DAMAGED)
    return Stored(image, orientation_of(image.info.get("exif"), image.info.get("xmp")), image.info.get("icc_profile"))


def _decode(data: bytes) -> Image.Image:
    from PIL.WebPImagePlugin import WebPImageFile

    return loaded(WebPImageFile(io.BytesIO(data)))


def _is_zeroed(data: bytes, image: Image.Image) -> bool:
    """Zeros are the code of a flat area too. Where they replace other data, the picture ends before its code does."""
    kind, start, end = b"", 0, 12
    while kind not in (b"VP8 ", b"VP8L"):
        if (at := end + end % 2) >= len(data):
            return False
        kind, start = data[at : at + 4], at + 8
        end = start + int.from_bytes(data[at + 4 : start], "little")
    if not (data.endswith(bytes(64), start, end) or (kind == b"VP8 " and data.find(bytes(256), start, end) > 0)):
        return False
    try:
        return _decode(data[: end - 32] + b"\xff" * 32 + data[end:]).tobytes() == image.tobytes()
    except (OSError, EOFError):
        return False
