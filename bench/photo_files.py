"""Distinct photos of a given size, made from scikit-learn's two."""

import io
import os

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from ctx_core.images import find_images

SIZES = {"640px": (640, 427), "12MP": (4000, 3000)}
PICTURES = 4  # the rest are these with other bytes after their end


def save_photos(folder, count, size, kind="JPEG"):
    """With a camera's grain, without which large files would be too small and too quick."""
    folder.mkdir(exist_ok=True)
    contents, grain = [], np.random.default_rng(0).normal(0, 3, (*size[::-1], 1))
    for number in range(PICTURES if kind == "JPEG" else 1):
        photo = Image.fromarray(np.roll(load_sample_images().images[number % 2], 50 * number, 1)).resize(size)
        photo, file = Image.fromarray((np.asarray(photo) + grain).clip(0, 255).astype(np.uint8)), io.BytesIO()
        if kind == "JPEG":
            photo.save(file, kind, quality=90)
        else:
            import pillow_heif

            pillow_heif.from_pillow(photo).save(file, quality=45, enc_params={"preset": "ultrafast"})
        contents.append(file.getvalue())
    for number in range(count):
        path = folder / f"{number:06}.{kind.lower()}"
        path.write_bytes(contents[number % len(contents)] + b"\0\0\0\x0cfree" + number.to_bytes(4))
        os.utime(path, (1e9, 1e9))  # the store rereads files written in the last seconds
    return list(find_images(folder))
