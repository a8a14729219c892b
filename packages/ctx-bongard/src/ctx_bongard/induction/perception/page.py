"""From a picture of any size, lighting or polarity to a small page of ink."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctx_bongard.induction.perception.raster import SIDE, Mask, Points, blank, components

Levels = NDArray[np.float32]

RIM = 3  # pixels along the edges, which show the paper's colour
FAINTEST = 12.0  # grey levels; a picture with no more contrast than this is blank
NOISIEST = 20.0  # the deviation that paper is first taken to have


def ink_of(image: Image.Image) -> Mask:
    """[SIDE, SIDE], 1 for ink: whatever differs from the paper, be it darker, lighter or coloured."""
    contrast, noise = _contrast(image)
    page = blank()
    if (strongest := float(contrast.max())) < max(FAINTEST, 8 * noise):
        return page
    # Shrinking makes a fine line faint, so a pixel is compared with its neighbours. A grey area is ink to its edge.
    ridges = contrast > np.maximum(0.48 * cv2.dilate(contrast, None), max(6 * noise, 0.06 * strongest, FAINTEST / 2))
    areas = cv2.morphologyEx((contrast > 0.3 * strongest).view(np.uint8), cv2.MORPH_OPEN, np.ones((6, 6), np.uint8))
    ink = _without_frame(ridges.view(np.uint8) | (areas & (contrast > 0.3 * cv2.dilate(contrast, None))))
    labels, _ = components(ink)
    ink &= (np.bincount(labels.ravel(), contrast.ravel()) > 0.9 * strongest)[labels]  # dust is less than a pixel of ink
    top, left = ((SIDE - extent) // 2 for extent in ink.shape)
    page[top : top + len(ink), left : left + ink.shape[1]] = ink
    return page


def on_picture(points: Points, size: tuple[int, int]) -> np.ndarray:
    """Points of the page as [N, 2] shares of the width and the height of the picture that it came from."""
    return np.asarray(0.5 + np.stack([points.real, -points.imag], 1) * max(size) / SIDE / size)


def is_drawing(image: Image.Image) -> bool:
    """Whether it is all bare paper, flat ink and sharp edges, as a photo seldom is."""
    contrast, _ = _contrast(image)
    strongest, steps = max(float(contrast.max()), 4 * FAINTEST), cv2.morphologyEx(contrast, cv2.MORPH_GRADIENT, None)
    bare, flat = contrast < 0.07 * strongest, steps < 0.04 * strongest
    on_edge = cv2.dilate((steps > 0.4 * strongest).view(np.uint8), None) > 0
    is_two_tone = (bare | (contrast > 0.95 * strongest)).mean() > 0.97
    return bool(is_two_tone or (bare.mean() > 0.4 and (bare | flat | on_edge).mean() > 0.97))


def _contrast(image: Image.Image) -> tuple[Levels, float]:
    """How far each pixel is from the paper, once the longer side is SIDE, and the deviation of the paper's noise."""
    scale = SIDE / max(image.size)
    size = (max(1, round(scale * image.width)), max(1, round(scale * image.height)))
    resized = image.resize(size, Image.Resampling.BOX if scale < 1 else Image.Resampling.BICUBIC)
    pixels = np.atleast_3d(np.asarray(resized))
    rim = np.concatenate([edge.reshape(-1, pixels.shape[2]) for edge in _edges(pixels)])
    difference = pixels - np.median(rim, axis=0).astype(np.float32)
    contrast = _largest(difference)
    if np.median(np.concatenate([edge.ravel() for edge in _edges(contrast)])) == 0:  # made on a computer
        return contrast, 0.0
    # Light falls unevenly on a scan. Fit the paper as a quadratic surface, leaving out more of the ink each time.
    y, x = np.mgrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j].astype(np.float32)
    surface, noise = np.stack([x**0, x, y, x * x, x * y, y * y], axis=-1), NOISIEST
    for _ in range(3):
        paper = contrast <= max(3 * noise, contrast.min())
        difference -= surface @ np.linalg.lstsq(surface[paper], difference[paper], rcond=None)[0]
        contrast = _largest(difference)
        noise = 1.5 * float(np.median(contrast[paper])) + 0.3
    return contrast, noise


def _largest(difference: Levels) -> Levels:
    return np.asarray(np.maximum.reduce(list(np.abs(difference).transpose(2, 0, 1))))


def _edges(pixels: np.ndarray) -> list[np.ndarray]:
    return [pixels[:RIM], pixels[-RIM:], pixels[:, :RIM], pixels[:, -RIM:]]


def _without_frame(ink: Mask) -> Mask:
    top, bottom, left, right = _edges(ink)
    if min(top.any(0).mean(), bottom.any(0).mean(), left.any(1).mean(), right.any(1).mean()) > 0.9:
        top[:] = bottom[:] = left[:] = right[:] = 0
    return ink
