"""What encoders of drawings share: a square grey page, and the views of it that they train on."""

import math
import random

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ctx_core import Backbone

Pixels = NDArray[np.uint8]

CROP_AREA = (0.75, 1.0)
CROP_ASPECT = (3 / 4, 4 / 3)


class DrawingBackbone(Backbone):
    """An encoder that starts from random weights."""

    size: int
    pretrained = False
    grey = True

    def page(self, image: Image.Image) -> Pixels:
        """The whole picture in grey, as [size, size]. One that is not square gets white margins."""
        image = image.convert("L")
        if image.size != (self.size, self.size):
            shrinking = max(image.size) > self.size
            resample = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
            if min(image.size) * self.size < max(image.size):  # It would be less than a pixel across.
                image = image.resize([max(side, math.ceil(max(image.size) / self.size)) for side in image.size])
            image = ImageOps.pad(image, (self.size, self.size), resample, color=255)
        return np.array(image)


def cropped_and_flipped(page: Pixels, rng: random.Random) -> Pixels:
    """The view of Raghuraman et al.: at least 75% of the page, mirrored half of the time."""
    side = len(page)
    area, aspect = rng.uniform(*CROP_AREA), math.exp(rng.uniform(*map(math.log, CROP_ASPECT)))
    aspect = min(max(aspect, area), 1 / area)
    width, height = round(side * math.sqrt(area * aspect)), round(side * math.sqrt(area / aspect))
    left, top = rng.randint(0, side - width), rng.randint(0, side - height)
    view = cv2.resize(page[top : top + height, left : left + width], (side, side))
    return np.asarray(cv2.flip(view, 1) if rng.random() < 0.5 else view)


def rotated(page: Pixels, rng: random.Random) -> Pixels:
    """The page turned by any angle, and shrunk just enough to keep all of its ink."""
    side = len(page)
    middle = (side - 1) / 2
    turn = cv2.getRotationMatrix2D((middle, middle), rng.uniform(0, 360), 1.0)
    ink = np.argwhere(page < 128)[:, ::-1] - middle
    extent = np.abs(ink @ turn[:, :2].T).max(initial=middle - 1)
    turn[:, :2] *= (middle - 1) / extent
    turn[:, 2] = middle - turn[:, :2].sum(1) * middle
    return np.asarray(cv2.warpAffine(page, turn, (side, side), borderValue=(255,)))
