"""TIFF, by tifffile, which reads any depth and passes over bad tags. A stack is its first page."""

import logging
import math
import operator
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps

from ctx_core.images.depth import from_samples, to_bytes
from ctx_core.images.formats import raw
from ctx_core.images.orientation import ORIENTATION_TAG, orientation_of
from ctx_core.images.stored import DAMAGED, MAX_BYTES, Stored, UnreadableImage, check_size, loaded

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK, YCBCR = 0, 1, 2, 3, 5, 6  # photometric interpretations
SENSOR_DATA = (32803, 34892)
UNCOMPRESSED, JPEG = 1, 7
RAW_COMPRESSIONS = (6, 32767, 32769, 32770, 34713, 65000, 65535)  # of previews, and the makers' own
PREMULTIPLIED, STRAIGHT = 1, 2  # kinds of alpha
MAKE, XMP, ICC, DNG_VERSION = 271, 700, 34675, 50706  # tags

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it logs each odd tag, and Python would print that


def read(file: IO[bytes], size: int | None) -> Stored:
    try:
        from tifffile import TiffFile
    except ImportError:  # an offline install without dependencies
        return _by_pillow(file)

    with TiffFile(file, name="image") as tiff:
        if not tiff.pages or not (page := tiff.pages.first).tags:
            raise UnreadableImage(DAMAGED)
        if _is_raw(page):
            return raw.read(file, size)
        _check(page, tiff.filehandle.size)
        if page.photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK) or page.compression == JPEG:
            profile, xmp = (_bytes(page.tags.valueof(tag)) for tag in (ICC, XMP))
            turn = page.tags.valueof(ORIENTATION_TAG)
            return Stored(_picture(page), turn if isinstance(turn, int) else orientation_of(None, xmp), profile)
    return _by_pillow(file)  # Lab and YCbCr


def _by_pillow(file: IO[bytes]) -> Stored:
    from PIL.TiffImagePlugin import TiffImageFile

    file.seek(0)
    image = loaded(TiffImageFile(file))  # upright already
    if image.mode[0] in "IF":
        image = from_samples(np.asarray(image))
    return Stored(image, profile=_bytes(image.info.get("icc_profile")))


def _is_raw(page: Any) -> bool:
    """Most RAW files are TIFFs that start with a thumbnail, with no picture, or with the sensor's mosaic."""
    if DNG_VERSION in page.tags or page.photometric in SENSOR_DATA or not page.imagewidth:
        return True
    return MAKE in page.tags and (page.is_reduced or page.compression in RAW_COMPRESSIONS)


def _check(page: Any, file_size: int) -> None:
    check_size(page.imagewidth, page.imagelength)
    if max(page.nbytes, 8 * page.tilewidth * page.tilelength * page.samplesperpixel) > MAX_BYTES:
        raise UnreadableImage(f"larger than {MAX_BYTES >> 30} GiB, unpacked")
    ends = list(map(operator.add, page.dataoffsets, page.databytecounts))
    is_cut = page.compression != UNCOMPRESSED and max(ends, default=0) > file_size
    if is_cut or not any(page.dataoffsets) or len(ends) < math.prod(page.chunked):  # tifffile fills gaps with black
        raise UnreadableImage(DAMAGED)


def _picture(page: Any) -> Image.Image:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # [planes, H, W, samples]; one of the two is 1
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    bits = page.bitspersample
    white = 2**bits - 1 if isinstance(bits, int) and bits % 8 and samples.dtype.kind in "bu" else None
    if page.photometric == CMYK:
        return Image.frombytes("CMYK", samples.shape[1::-1], to_bytes(samples[..., :4], white).tobytes())

    # Three bands without a stated meaning are colour too: GDAL saves floats so.
    colours = 3 if samples.shape[2] >= 3 and (page.photometric in (RGB, YCBCR) or samples.shape[2] == 3) else 1
    extra = page.extrasamples[0] if page.extrasamples else STRAIGHT
    has_alpha = samples.shape[2] > colours and extra in (PREMULTIPLIED, STRAIGHT)
    if page.photometric == PALETTE:
        colour = to_bytes(page.colormap.T).take(samples[..., 0], axis=0)
        return from_samples(np.dstack([colour, to_bytes(samples[..., 1:2], white)]) if has_alpha else colour)
    image = from_samples(samples[..., : colours + has_alpha], white)
    if has_alpha and extra == PREMULTIPLIED:
        image = Image.frombytes(image.mode[:-1] + "a", image.size, image.tobytes()).convert(image.mode)
    if page.photometric == WHITE_IS_ZERO:
        bands = image.split()
        image = Image.merge(image.mode, [*map(ImageOps.invert, bands[:colours]), *bands[colours:]])
    return image


def _bytes(value: object) -> bytes | None:
    return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else None
