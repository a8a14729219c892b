"""Images that are given as PIL images or arrays. They wait in a temporary file, and are then read as any file is."""

import io
import os
import tempfile
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctx_core.errors import CtxError
from ctx_core.images.find import ImageRef
from ctx_core.images.orientation import ORIENTATION_TAG

CHANNELS = (1, 3, 4)


class Spool:
    """Lives as long as any image in it is referred to."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def add(self, image: Image.Image | NDArray[Any], name: str) -> ImageRef:
        """An array is [H, W], [H, W, C] or [C, H, W], of integers or of floats from 0 to 1 or to 255."""
        picture, content = image if isinstance(image, Image.Image) else _from_array(image, name), io.BytesIO()
        orientation, profile = picture.getexif().get(ORIENTATION_TAG, 1), picture.info.get("icc_profile")
        if picture.has_transparency_data or picture.mode in ("P", "YCbCr", "HSV"):
            picture = picture.convert("RGBA")
        if picture.mode in ("RGB", "L") and orientation == 1 and not profile:
            picture.save(content, "PPM")
        else:
            tags = {ORIENTATION_TAG: orientation}
            picture.save(content, "TIFF", compression="raw", tiffinfo=tags, icc_profile=profile)
        start, size = self.file.tell(), self.file.write(content.getbuffer())
        self.file.flush()
        return ImageRef(name, content=lambda: os.pread(self.file.fileno(), size, start))


def _from_array(array: NDArray[Any], name: str) -> Image.Image:
    if array.ndim == 3 and array.shape[2] not in CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim < 2 or array.shape[2:] not in ((), *((count,) for count in CHANNELS)) or not array.size:
        raise CtxError(
            f"{name} has shape {list(array.shape)}, not [H, W], [H, W, C] or [C, H, W] with 1, 3 or 4 for C."
        )
    if array.dtype != np.uint8:
        low, high = float(array.min()), float(array.max())
        is_unit = high < (16 if array.dtype.kind == "f" else 2)
        white = 1 if is_unit else 65535 if array.dtype == np.uint16 and high > 255 else 255
        if not -0.1 * white <= low <= high <= 1.5 * white:  # resampling overshoots a little
            raise CtxError(
                f"{name} has values from {low:.3g} to {high:.3g}. Give pixels from 0 to 1 or to 255, "
                "not normalized ones: the backbone normalizes them itself."
            )
        array = (array * (255 / white)).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
