"""Masks and their contours. A point is a complex number in pixels, from the middle of the page, with y up."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.uint8]
Contour = NDArray[np.int32]  # [N, 1, 2] columns and rows, as OpenCV has them
Points = NDArray[np.complex128]

SIDE = 104  # of the page; Bongard's panels were scanned at this size
MIDDLE = (SIDE - 1) / 2 * (1 - 1j)
AXES = np.array([1, -1j])


def points_of(contour: np.ndarray) -> Points:
    return np.asarray(contour.reshape(-1, 2) @ AXES - MIDDLE)


def pixels_of(mask: Mask) -> Points:
    found = cv2.findNonZero(mask)
    return np.zeros(0, complex) if found is None else points_of(found)


def contour_of(points: Points) -> NDArray[np.float32]:
    return (points + MIDDLE).conj().astype(np.complex64).view(np.float32).reshape(-1, 1, 2)


def rounded_contour(points: Points) -> Contour:
    """On whole pixels, for drawing."""
    return contour_of(points).round().astype(np.int32)


def sample(image: np.ndarray, points: Points) -> np.ndarray:
    """The pixels nearest to `points`."""
    at = points + (MIDDLE + 0.5 - 0.5j)
    return np.asarray(image.take((-at.imag).astype(int) * SIDE + at.real.astype(int), mode="clip"))


def blank() -> Mask:
    return np.zeros((SIDE, SIDE), np.uint8)


def filled(contour: Contour) -> Mask:
    return np.asarray(cv2.drawContours(blank(), [contour], -1, 1, cv2.FILLED))


def outlines(mask: Mask) -> list[Contour]:
    """The outer contours, longest first."""
    return longest_first(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])


def longest_first(contours: Sequence[Contour]) -> list[Contour]:
    return sorted(contours, key=len, reverse=True)


def components(mask: Mask, connectivity: int = 8) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """A label for each pixel, 0 outside the mask, and the area of each label."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask, connectivity=connectivity)
    return labels, statistics[:, cv2.CC_STAT_AREA]


def depth(mask: Mask) -> NDArray[np.float32]:
    """How far each pixel of the mask is from the nearest outside it."""
    return np.asarray(cv2.distanceTransform(mask, cv2.DIST_L2, 3))


@functools.cache
def disk(radius: int) -> Mask:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return np.asarray(x * x + y * y < (radius + 0.45) ** 2, np.uint8)


def opened(mask: Mask, radius: int) -> Mask:
    """Without whatever is too thin to hold a disk."""
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, disk(radius)))


def bridged(mask: Mask, radius: float) -> Mask:
    """With the gaps filled that are too narrow to hold a disk."""
    pad = int(radius) + 2
    paper = 1 - cv2.copyMakeBorder(mask, pad, pad, pad, pad, cv2.BORDER_CONSTANT, value=0)
    grown = (depth(paper) <= radius).view(np.uint8)
    return np.asarray((depth(grown) > radius)[pad:-pad, pad:-pad] | mask)
