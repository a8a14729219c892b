"""Camera RAW: the preview that the camera made, or LibRaw's rendering if there is none worth the name."""

import contextlib
import io
import itertools
import re
from typing import IO, Any

from ctx_core.images.depth import from_samples
from ctx_core.images.formats import jpeg
from ctx_core.images.orientation import orientation_of
from ctx_core.images.stored import Stored, UnreadableImage, check_size, read_whole

ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, by LibRaw's flip
MIN_PREVIEW = 400  # pixels along the longer side
MAX_CANDIDATES = 64


def read(file: IO[bytes], size: int | None) -> Stored:
    import rawpy

    data = read_whole(file)
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(data))
            preview = None
            with contextlib.suppress(rawpy.LibRawError, UnreadableImage):
                preview = _preview(raw, size)
            if preview and max(preview.image.size) * preview.reduction >= min(MIN_PREVIEW, raw.sizes.width / 4):
                return preview
            check_size(raw.sizes.width // 2, raw.sizes.height // 2)
            return Stored(from_samples(raw.postprocess(half_size=True, use_camera_wb=True)))
    except rawpy.LibRawError:
        return _largest_jpeg(data, size)


def _preview(raw: Any, size: int | None) -> Stored:
    thumbnail = raw.extract_thumb().data
    stored = (
        jpeg.decode(jpeg.split(thumbnail), size) if isinstance(thumbnail, bytes) else Stored(from_samples(thumbnail))
    )
    orientation = stored.orientation if stored.orientation != 1 else ORIENTATIONS[raw.sizes.flip % 8]
    is_turned = stored.image.height > stored.image.width and raw.sizes.width > raw.sizes.height  # by the camera
    return stored._replace(orientation=1 if is_turned else orientation)


def _largest_jpeg(data: bytes, size: int | None) -> Stored:
    """The preview of a camera that is newer than LibRaw."""
    previews = []
    for found in itertools.islice(re.finditer(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef\xfe]", data), MAX_CANDIDATES):
        with contextlib.suppress(UnreadableImage):
            if (parts := jpeg.split(data, found.start())).frame in jpeg.HUFFMAN_FRAMES:  # the sensor's data is lossless
                previews.append(parts)
    if not previews:
        raise UnreadableImage("a RAW file that is damaged, or of an unknown camera and without a preview")
    stored = jpeg.decode(max(previews, key=lambda parts: parts.width * parts.height), size)
    return stored if stored.orientation != 1 else stored._replace(orientation=orientation_of(data))
