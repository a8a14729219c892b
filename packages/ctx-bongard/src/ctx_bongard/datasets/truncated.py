"""Reads JPEGs that were cut short, as Raghuraman et al. do, so that no problem is dropped."""

import io
import logging
import os
from dataclasses import replace
from functools import partial

from PIL import Image

from ctx_core import Dataset, ImageRef
from ctx_core.images import UnreadableImage, load_image

START, END = b"\xff\xd8", b"\xff\xd9"
log = logging.getLogger(__name__)


def with_truncated(dataset: Dataset) -> Dataset:
    """Its truncated JPEGs are read as far as they go. The rest of such a picture is grey."""
    paths = {image.path for image in dataset.images if not image.content}
    completed = {path: partial(_completed, path) for path in paths if _is_truncated(path)}
    if completed:
        log.info("Reading %d truncated JPEGs as far as they go.", len(completed))
    images = [image._replace(content=completed.get(image.path, image.content)) for image in dataset.images]
    return replace(dataset, images=images)


def _is_truncated(path: str) -> bool:
    """Only a JPEG that lacks its end marker is decoded to find out."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            if file.read(2) != START or (file.seek(-2, os.SEEK_END) and file.read() == END):
                return False
        try:
            load_image(ImageRef(path), 1)
        except UnreadableImage:
            return bool(_completed(path))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):  # it is reported when it is encoded
        pass
    return False


def _completed(path: str) -> bytes:
    """A lossless copy of what Pillow gives with `LOAD_TRUNCATED_IMAGES`, which just supplies the end marker."""
    with open(path, "rb") as file:
        image = Image.open(io.BytesIO(file.read() + END), formats=["JPEG"])
    profile = image.info.get("icc_profile") if image.mode == "RGB" else None
    image.convert("RGB").save(copy := io.BytesIO(), "PNG", compress_level=1, exif=image.getexif(), icc_profile=profile)
    return copy.getvalue()
