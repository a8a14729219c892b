"""What the reader of each format returns or raises, and the limits that they share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from PIL import Image

from ctx_core.errors import CtxError

MAX_PIXELS = 89_000_000  # decoded; just under the size at which Pillow suspects a decompression bomb
MAX_BYTES = 2**31  # of a file that is read whole
DAMAGED = "image file is truncated or damaged"


class UnreadableImage(CtxError):
    """The message is the reason alone, without the path."""


@contextmanager
def as_unreadable() -> Iterator[None]:
    """Decoders raise anything from SyntaxError to struct.error on damaged files."""
    try:
        yield
    except UnreadableImage:
        raise
    except ModuleNotFoundError as error:  # an offline install without dependencies
        raise UnreadableImage(f"needs the package {error.name}") from error
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else None
        raise UnreadableImage(reason or str(error).strip() or type(error).__name__) from error


class Stored(NamedTuple):
    """The pixels as a file holds them, 8 bits a sample, and how they are meant to be shown."""

    image: Image.Image
    orientation: int = 1  # as in EXIF
    profile: bytes | None = None  # ICC
    reduction: int = 1  # the file's pixels to one of these, along a side


def check_size(width: int, height: int, limit: int = MAX_PIXELS) -> None:
    if width * height > limit:
        raise UnreadableImage(f"more than {limit:,} pixels")


def read_whole(file: IO[bytes]) -> bytes:
    if file.seek(0, io.SEEK_END) > MAX_BYTES:
        raise UnreadableImage(f"larger than {MAX_BYTES >> 30} GiB")
    file.seek(0)
    return file.read()


def loaded(image: Image.Image) -> Image.Image:
    """Readers open with Pillow's plugin classes, as `Image.open` would warn of a size before this could refuse it."""
    check_size(*image.size)
    image.load()
    return image
