"""Decodes a file into the picture a person sees: upright, opaque, 8-bit sRGB."""

from typing import IO

from PIL import Image, ImageOps

from ctx_core.images.colour import to_srgb
from ctx_core.images.find import Box, ImageRef
from ctx_core.images.formats import read
from ctx_core.images.orientation import upright
from ctx_core.images.stored import UnreadableImage, as_unreadable
from ctx_core.images.transparency import flatten
from ctx_core.images.video import load_frame


def load_image(image: ImageRef, size: int | None = None) -> Image.Image:
    """The picture that `image` refers to. With `size` it may come smaller, but never under that a side.

    A JPEG of more than 89 million pixels always comes reduced.
    """
    if image.time is not None:
        return load_frame(image.path, image.time, size)
    with as_unreadable(), image.open() as file:
        return decode_image(file, image.box, size)


def decode_image(file: IO[bytes], box: Box | None = None, size: int | None = None) -> Image.Image:
    """As `load_image`, from an open file. Raises `UnreadableImage`."""
    with as_unreadable():
        image, orientation, profile, reduction = read(file, None if box else size)
        if box:  # boxes are in the stored pixels' coordinates
            box = Box(*(side // reduction for side in box))
            image = _crop(image, box)
        image = upright(flatten(to_srgb(image, profile)), orientation)
        return ImageOps.expand(image, box.margin, "white") if box else image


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
