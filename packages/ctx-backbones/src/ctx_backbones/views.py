"""Random training views of a photo: ours, and those of Raghuraman et al.'s program."""

import math
import random
from collections.abc import Callable

from PIL import Image, ImageEnhance, ImageOps

JITTER = 0.2
GREY_CHANCE = 0.1
CROP_AREA, CROP_ASPECT = (0.08, 1.0), (3 / 4, 4 / 3)
PAPER_AREA, PAPER_ASPECT, PAPER_TRIES = (0.1, 2.0), (0.8, 1.2), 10
ENHANCERS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)

Size = tuple[int, int]
View = Callable[[Image.Image, Size, random.Random], Image.Image]


def quick_view(image: Image.Image, size: Size, rng: random.Random) -> Image.Image:
    """It crops first, so the rest works on few pixels."""
    width, height = (
        min(*sides) for sides in zip(image.size, _crop_size(image, CROP_AREA, CROP_ASPECT, rng), strict=True)
    )
    left, top = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
    box = left, top, min(image.width, left + width), min(image.height, top + height)
    image = _flipped(image.resize(size, Image.Resampling.BILINEAR, box), rng)
    for enhancer in rng.sample(ENHANCERS, 3):
        image = _enhanced(image, enhancer, rng)
    return _greyed(image, rng)


def paper_view(image: Image.Image, size: Size, rng: random.Random) -> Image.Image:
    """Flip, grey, colour jitter with hue, and a bicubic crop, each as torchvision defines it."""
    image = _greyed(_flipped(image, rng), rng)
    for enhancer in rng.sample([*ENHANCERS, None], 4):
        image = _enhanced(image, enhancer, rng) if enhancer else turn_hue(image, rng.uniform(-JITTER, JITTER))
    return image.crop(paper_box(image, rng)).resize(size, Image.Resampling.BICUBIC)


def turn_hue(image: Image.Image, turns: float) -> Image.Image:
    hue, *rest = image.convert("HSV").split()
    return Image.merge("HSV", [hue.point(lambda level: (level + int(255 * turns)) % 256), *rest]).convert("RGB")


def paper_box(image: Image.Image, rng: random.Random) -> tuple[int, int, int, int]:
    """The first random box that fits; or else the largest central one whose aspect is allowed."""
    for _ in range(PAPER_TRIES):
        width, height = map(round, _crop_size(image, PAPER_AREA, PAPER_ASPECT, rng))
        if 0 < width <= image.width and 0 < height <= image.height:
            left, top = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
            break
    else:
        width = min(image.width, round(image.height * PAPER_ASPECT[1]))
        height = min(image.height, round(image.width / PAPER_ASPECT[0]))
        left, top = (image.width - width) // 2, (image.height - height) // 2
    return left, top, left + width, top + height


def _crop_size(
    image: Image.Image, areas: tuple[float, float], aspects: tuple[float, float], rng: random.Random
) -> tuple[float, float]:
    area = image.width * image.height * rng.uniform(*areas)
    aspect = math.exp(rng.uniform(*map(math.log, aspects)))
    return math.sqrt(area * aspect), math.sqrt(area / aspect)


def _flipped(image: Image.Image, rng: random.Random) -> Image.Image:
    return ImageOps.mirror(image) if rng.random() < 0.5 else image


def _greyed(image: Image.Image, rng: random.Random) -> Image.Image:
    return image.convert("L").convert("RGB") if rng.random() < GREY_CHANCE else image


def _enhanced(image: Image.Image, enhancer: type, rng: random.Random) -> Image.Image:
    return enhancer(image).enhance(rng.uniform(1 - JITTER, 1 + JITTER))
