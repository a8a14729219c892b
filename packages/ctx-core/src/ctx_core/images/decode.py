"""Decodes a file into upright 8-bit RGB on white."""

import functools
import io
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from ctx_core.errors import CtxError
from ctx_core.images.find import Box, ImageRef

MAX_PIXELS = 89_000_000  # decoded; just under the size at which Pillow suspects a decompression bomb
COMMON_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM")
OTHER_FORMATS = ("WEBP", "TIFF", "AVIF", "HEIF")


class UnreadableImage(CtxError):
    """The message is the reason alone, without the path."""


def load_image(image: ImageRef, size: int | None = None) -> Image.Image:
    """The picture that `image` refers to. With `size`, a JPEG may come smaller, but never under that a side."""
    try:
        with open(image.path, "rb") as file:
            return decode_image(file, image.box, size)
    except OSError as error:
        raise UnreadableImage(error.strerror) from error


def decode_image(file: IO[bytes], box: Box | None = None, size: int | None = None) -> Image.Image:
    try:
        image = _open(file)
        if size and not box:
            image.draft("RGB", (size, size))
        if image.width * image.height > MAX_PIXELS:
            raise UnreadableImage(f"more than {MAX_PIXELS:,} pixels")
        image.load()
        if box:  # boxes are in the stored pixels' coordinates
            image = _crop(image, box)
        ImageOps.exif_transpose(image, in_place=True)
        return ImageOps.expand(_to_rgb(image), box.margin, "white") if box else _to_rgb(image)
    except UnreadableImage:
        raise
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("not an image" if file.seek(0, io.SEEK_END) else "empty file") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"more than {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # decoders raise anything from SyntaxError to struct.error on damaged files
        raise UnreadableImage(str(error).strip() or type(error).__name__) from error


def _open(file: IO[bytes]) -> Image.Image:
    """Opens by content, and only picture formats: Pillow would run Ghostscript for some others."""
    try:
        return Image.open(file, formats=COMMON_FORMATS)
    except Image.UnidentifiedImageError:
        return Image.open(file, formats=_other_formats())


@functools.cache
def _other_formats() -> list[str]:
    Image.init()
    try:
        from pillow_heif import register_heif_opener

        register_heif_opener()
    except ImportError:  # an offline install without dependencies
        pass
    return [name for name in OTHER_FORMATS if name in Image.OPEN]


def _crop(image: Image.Image, box: Box) -> Image.Image:
    left, top, right, bottom = (
        max(box.left, 0),
        max(box.top, 0),
        min(box.right, image.width),
        min(box.bottom, image.height),
    )
    if left >= right or top >= bottom or not 0 <= box.margin <= right - left:
        raise UnreadableImage(f"the box {box[:4]} lies outside the image")
    return image.crop((left, top, right, bottom))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        grey = np.asarray(image, dtype=np.float32)
        white = (1.0 if grey.max() <= 1 else 255.0) if image.mode == "F" else 65535.0
        image = Image.fromarray((grey * (255 / max(white, grey.max()))).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
