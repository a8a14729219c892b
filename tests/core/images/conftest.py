import io

import numpy as np
import pytest
from PIL import Image

from ctx_core.images import decode_image


@pytest.fixture
def picture():
    y, x = np.mgrid[:48, :64]
    return Image.fromarray(np.stack([4 * x, 5 * y, 255 - 2 * x - y], -1).astype(np.uint8))


@pytest.fixture
def noise():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8))


@pytest.fixture
def save():
    def save(image, format, **options):
        if format == "HEIF":
            pytest.importorskip("pillow_heif").register_heif_opener()
        image.save(file := io.BytesIO(), format, **options)
        return file.getvalue()

    return save


@pytest.fixture
def error(picture):
    """The mean distance of a file's picture from the expected one, in levels."""

    def error(data, expected=picture):
        decoded = np.asarray(decode_image(io.BytesIO(data)), float)
        return np.abs(decoded - np.atleast_3d(expected)).mean()

    return error
