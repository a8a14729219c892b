"""JPEG XL, by libjxl, which turns the picture itself."""

import contextlib
import ctypes
import re
from typing import IO

from ctx_core.images.depth import from_samples
from ctx_core.images.formats import jpeg
from ctx_core.images.formats.boxes import first
from ctx_core.images.stored import DAMAGED, Stored, UnreadableImage, check_size, read_whole

COLOUR_EVENT = 0x100  # JXL_DEC_COLOR_ENCODING
LINEAR_BY_DEFAULT = re.compile(rb"(RGB_D65_SRG|Gra_D65)_..._Lin")  # imagecodecs labels every deep array so
ASPECT_RATIOS = (None, 1, 6 / 5, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2)


def read(file: IO[bytes], size: int | None) -> Stored:
    import imagecodecs

    data = read_whole(file)
    view = memoryview(data)
    check_size(*_size(view if data[0] else first(view, b"jxlc") or first(view, b"jxlp")[4:]))
    if not data[0] and first(view, b"jbrd"):  # a repacked JPEG, with its profile
        with contextlib.suppress(RuntimeError, ValueError):
            return jpeg.decode(jpeg.split(bytes(imagecodecs.jpegxl_decode_jpeg(data))), size)
    declared, profile = _profiles(data)
    if LINEAR_BY_DEFAULT.search(declared.replace(b"\0", b"")):
        profile = b""
    try:
        return Stored(from_samples(imagecodecs.jpegxl_decode(data, index=0, numthreads=1)), profile=profile)
    except RuntimeError as error:
        raise UnreadableImage(DAMAGED) from error


def _profiles(data: bytes) -> tuple[bytes, bytes]:
    """The file's ICC profile, and that of the decoded pixels. imagecodecs hides both, so its libjxl is asked."""
    from imagecodecs import _jpegxl

    libjxl = ctypes.CDLL(_jpegxl.__file__)
    if not hasattr(libjxl, "JxlDecoderCreate"):  # linked statically
        return b"", b""
    libjxl.JxlDecoderCreate.restype = ctypes.c_void_p
    decoder = ctypes.c_void_p(libjxl.JxlDecoderCreate(None))

    def profile(target: int) -> bytes:
        libjxl.JxlDecoderGetICCProfileSize(decoder, target, ctypes.byref(length := ctypes.c_size_t()))
        libjxl.JxlDecoderGetColorAsICCProfile(decoder, target, icc := ctypes.create_string_buffer(length.value), length)
        return icc.raw

    try:
        libjxl.JxlDecoderSubscribeEvents(decoder, COLOUR_EVENT)
        libjxl.JxlDecoderSetInput(decoder, data, ctypes.c_size_t(len(data)))
        return (profile(0), profile(1)) if libjxl.JxlDecoderProcessInput(decoder) == COLOUR_EVENT else (b"", b"")
    finally:
        libjxl.JxlDecoderDestroy(decoder)


def _size(codestream: memoryview) -> tuple[int, int]:
    """The SizeHeader of ISO/IEC 18181-1, which follows the signature."""
    bits = int.from_bytes(codestream[2:12], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height = side()
    ratio = ASPECT_RATIOS[take(3)]
    return int(height * ratio) if ratio else side(), height
