"""Finding image files, and decoding them into the picture a person sees."""

from ctx_core.images.decode import UnreadableImage, decode_image, load_image
from ctx_core.images.find import ImageRef, Skipped, find_images, subfolders

__all__ = ["ImageRef", "Skipped", "UnreadableImage", "decode_image", "find_images", "load_image", "subfolders"]
