"""Finding image files, and decoding them into the picture a person sees."""

from ctx_core.images.decode import decode_image, load_image
from ctx_core.images.find import Box, ImageRef, Region, Skipped, find_images, images_in, subfolders
from ctx_core.images.stored import UnreadableImage

__all__ = [
    "Box",
    "ImageRef",
    "Region",
    "Skipped",
    "UnreadableImage",
    "decode_image",
    "find_images",
    "images_in",
    "load_image",
    "subfolders",
]
