"""The formats that Pillow reads unaided. An animation is its first frame."""

from typing import IO

from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile

from ctx_core.images.stored import Stored, loaded


def read_gif(file: IO[bytes], size: int | None) -> Stored:
    return Stored(loaded(GifImageFile(file)))


def read_bmp(file: IO[bytes], size: int | None) -> Stored:
    return Stored(loaded(BmpImageFile(file)))
