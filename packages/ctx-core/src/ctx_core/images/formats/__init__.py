"""One reader a format, chosen by content. Only picture formats: Pillow would run Ghostscript for some others."""

import re
from collections.abc import Callable
from typing import IO

from ctx_core.images.formats import heif, jpeg, jxl, netpbm, plain, png, raw, tiff, webp
from ctx_core.images.stored import Stored, UnreadableImage

Reader = Callable[[IO[bytes], int | None], Stored]
SIGNATURES: dict[bytes, Reader] = {
    rb"\xff\xd8\xff": jpeg.read,
    rb"\x89PNG": png.read,
    rb"GIF8[79]a": plain.read_gif,
    rb"BM": plain.read_bmp,
    rb"RIFF....WEBP": webp.read,
    rb"P[1-6fF]\s": netpbm.read,
    rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|IIII|II....HEAPCCDR|FUJIFILM|\0MRM|....ftypcrx ": raw.read,
    rb"II[*+]\0|MM\0[*+]": tiff.read,
    rb"....ftyp(avi[fs]|hei[cmsx]|hev[cmsx]|mif[12]|msf1)": heif.read,
    rb"\xff\x0a|\0\0\0\x0cJXL ": jxl.read,
}


def read(file: IO[bytes], size: int | None) -> Stored:
    """With `size`, a reader may save time by returning a smaller picture, but never under that a side."""
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    for signature, reader in SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return reader(file, size)
    raise UnreadableImage("not an image" if start else "empty file")
