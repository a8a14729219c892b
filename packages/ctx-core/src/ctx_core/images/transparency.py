"""Puts a picture with transparency on a ground against which it shows."""

import numpy as np
from PIL import Image

LIGHT, DARK = 180, 75  # a colour is light if every channel is above, and dark if every one is below
JUDGED_SIDE = 192


def flatten(image: Image.Image) -> Image.Image:
    """RGB or RGBA to RGB."""
    if image.mode == "RGB":
        return image
    if image.getchannel("A").getextrema() != (255, 255):
        image = Image.alpha_composite(Image.new("RGBA", image.size, _ground(image)), image)
    return image.convert("RGB")


def _ground(image: Image.Image) -> str:
    """White, unless that would hide much of both the content and its outline."""
    small = image.reduce(max(1, max(image.size) // JUDGED_SIDE))
    if not any(small.getchannel("G").histogram(small.getchannel("A"))[LIGHT:]):  # the usual dark drawing, quickly
        return "white"
    red, green, blue, alpha = (np.asarray(band, np.float32) for band in small.split())
    around = np.pad(alpha, 1, mode="edge")
    outline = alpha - np.minimum.reduce(
        [alpha, around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]]
    )
    light = (red > LIGHT) & (green > LIGHT) & (blue > LIGHT)
    if any((weight * light).sum() <= weight.sum() / 4 for weight in (alpha, outline)):
        return "white"
    dark = (red < DARK) & (green < DARK) & (blue < DARK)
    return "grey" if (alpha * dark).sum() > alpha.sum() / 20 else "black"
