"""Decodes a file into the picture a person sees: upright, opaque, 8-bit sRGB."""

from typing import IO

from PIL import Image, ImageOps

from ctx_core.images.colour import to_srgb
from ctx_core.images.find import Box, ImageRef
from ctx_core.images.formats import read
from ctx_core.images.orientation import upright
from ctx_core.images.stored import UnreadableImage
from ctx_core.images.transparency import flatten


def load_image(image: ImageRef, size: int | None = None) -> Image.Image:
    """The picture that `image` refers to. With `size` it may come smaller, but never under that a side.

    A JPEG of more than 89 million pixels always comes reduced.
    """
    try:
        with image.open() as file:
            return decode_image(file, image.box, size)
    except OSError as error:
        raise UnreadableImage(error.strerror) from error


def decode_image(file: IO[bytes], box: Box | None = None, size: int | None = None) -> Image.Image:
    """As `load_image`, from an open file. Raises `UnreadableImage`."""
    try:
        image, orientation, profile, reduction = read(file, None if box else size)
        if box:  # boxes are in the stored pixels' coordinates
            box = Box(*(side // reduction for side in box))
            image = _crop(image, box)
        image = upright(flatten(to_srgb(image, profile)), orientation)
        return ImageOps.expand(image, box.margin, "white") if box else image
    except UnreadableImage:
        raise
    except ModuleNotFoundError as error:  # an offline install without dependencies
        raise UnreadableImage(f"needs the package {error.name}") from error
    except Exception as error:  # decoders raise anything from SyntaxError to struct.error on damaged files
        raise UnreadableImage(str(error).strip() or type(error).__name__) from error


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
