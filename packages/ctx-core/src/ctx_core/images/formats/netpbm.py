"""PBM, PGM, PPM and PFM. Pillow reads those of 8 bits; it would round deeper colours before their range is known."""

import io
import re
from typing import IO

import numpy as np
from PIL.PpmImagePlugin import PpmImageFile

from ctx_core.images.depth import from_samples
from ctx_core.images.stored import DAMAGED, Stored, UnreadableImage, check_size, loaded, read_whole

HEADER = re.compile(rb"P([2356fF])" + 3 * rb"(?:\s|#[^\r\n]*+)++([-+.\de]++)" + rb"\s")


def read(file: IO[bytes], size: int | None) -> Stored:
    data = read_whole(file)
    header = HEADER.match(data)
    if not header or (header[1].isdigit() and int(header[4]) < 256):
        return Stored(loaded(PpmImageFile(io.BytesIO(data))))
    kind, width, height, white = header[1], int(header[2]), int(header[3]), float(header[4])
    check_size(width, height)
    shape, body = (height, width, 3 if kind in b"36F" else 1), data[header.end() :]
    if kind in b"23":
        samples = np.array(re.sub(rb"#.*", b"", body).split(), np.uint16)
    else:
        dtype = np.dtype(">u2" if kind in b"56" else "<f4" if white < 0 else ">f4")
        samples = np.frombuffer(body, dtype, len(body) // dtype.itemsize)
    if len(samples) < np.prod(shape):
        raise UnreadableImage(DAMAGED)
    samples = samples[: np.prod(shape)].reshape(shape)
    if kind in b"fF":  # from the bottom up
        return Stored(from_samples(samples[::-1]))
    return Stored(from_samples(samples, int(white) if white < 65535 else None))
