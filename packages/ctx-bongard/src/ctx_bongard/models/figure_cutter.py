"""Cut a drawing into its figures, each turned upright and scaled to a small patch, with its pose kept as numbers.

A drawing is mostly blank paper, and a network spends most of its training learning to ignore pose. This spares it both.
"""

import math

import cv2
import numpy as np

from ctx_bongard.models.pages import Pixels

PAGE = 256  # Drawings are read at this size.
MAX_FIGURES = 8
MEASURES = 17
STAMPS = 16  # the measure that counts a figure's tiny holes, as a byte
TINY_HOLE = 30  # square pixels
INK_THRESHOLD = 70
MAX_ZOOM = 2.0
BRIDGE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # Joins a row of stamps into one figure.


def cut_figures(page: Pixels, patch: int) -> Pixels:
    """A grey page [256, 256] as uint8 [8, 17 + patch^2]: the measures and the patch of each of its largest figures.

    A row's first measure is 255 if it holds a figure. A blank page has one empty figure.
    """
    rows = np.zeros((MAX_FIGURES, MEASURES + patch * patch), np.uint8)
    rows[0, 0] = 255
    ink = cv2.bitwise_not(page)
    solid = cv2.dilate(cv2.threshold(ink, INK_THRESHOLD, 1, cv2.THRESH_BINARY)[1], BRIDGE)
    contours, links = cv2.findContours(solid, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)
    depths: list[int] = []
    holes: dict[int, list[int]] = {}
    for index, parent in enumerate(links[0, :, 3].tolist() if contours else []):  # Parents come before their children.
        depths.append(0 if parent < 0 else depths[parent] + 1)
        if depths[index] % 2:
            holes[parent].append(index)
        else:
            holes[index] = []
    largest = sorted(holes, key=lambda index: -cv2.contourArea(contours[index]))
    for row, index in zip(rows, largest, strict=False):
        outer, inner = contours[index], [contours[hole] for hole in holes[index]]
        left, top, width, height = cv2.boundingRect(outer)
        mask = cv2.fillPoly(np.zeros((height, width), np.uint8), [outer, *inner], (1,), offset=(-left, -top))
        figure = cv2.multiply(ink[top : top + height, left : left + width], mask)
        axis, elongation, lean = _principal_axis(mask)
        corners = (outer[:, 0, 0] - left + 1j * (outer[:, 0, 1] - top)) / axis
        low, high = complex(corners.real.min(), corners.imag.min()), complex(corners.real.max(), corners.imag.max())
        centre, extent = axis * (low + high) / 2, high - low + 1 + 1j
        length = max(extent.real, extent.imag)
        row[MEASURES:] = _patch(figure, centre, axis / min(MAX_ZOOM, patch / length), patch).ravel()
        hull, area = cv2.contourArea(cv2.convexHull(outer)) + 1, cv2.contourArea(outer) + 1
        tilt, pointing = axis * axis * elongation, axis * lean
        measures = (  # each from 0 to 1
            1,
            (left + centre.real) / PAGE,
            (top + centre.imag) / PAGE,
            math.log(length / 4) / math.log(PAGE / 2),
            math.sqrt(area) / PAGE,
            min(extent.real, extent.imag) / length,
            *((1 + part) / 2 for part in (tilt.real, tilt.imag, pointing.real, pointing.imag)),
            area / hull,
            cv2.sumElems(figure)[0] / 255 / area,
            4 * math.pi * area / (cv2.arcLength(outer, True) + 1) ** 2,
            sum(cv2.contourArea(hole) > TINY_HOLE for hole in inner) / 5,
            depths[index] / 6,
            math.log(len(largest)) / math.log(32),
            _tiny_holes(figure) / 255,
        )
        row[:MEASURES] = [min(255, max(0, round(255 * value))) for value in measures]
    return rows


def _tiny_holes(figure: cv2.typing.MatLike) -> int:
    """Each stamp of a Bongard-LOGO stroke encloses one. Other drawings have next to none."""
    dark = cv2.threshold(figure, 150, 1, cv2.THRESH_BINARY)[1]
    contours, _ = cv2.findContours(dark, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return sum(0 < cv2.contourArea(contour, oriented=True) < TINY_HOLE for contour in contours)  # Holes run clockwise.


def _principal_axis(mask: cv2.typing.MatLike) -> tuple[complex, float, float]:
    """The long axis as a unit complex number, how marked it is (0 to 1), and the skew along it (-1 to 1).

    Of the axis's two directions, this is the one that makes the larger of the skews along and across it positive.
    """
    m = cv2.moments(mask, binaryImage=True)
    spread = m["mu20"] + m["mu02"] + 1e-6
    stretch = complex(m["mu20"] - m["mu02"], 2 * m["mu11"])
    angle = math.atan2(stretch.imag, stretch.real) / 2
    x, y = math.cos(angle), math.sin(angle)
    along, across = (
        (m["mu30"] * a**3 + 3 * m["mu21"] * a * a * b + 3 * m["mu12"] * a * b * b + m["mu03"] * b**3)
        * math.sqrt(m["m00"] / spread**3)
        for a, b in ((x, y), (-y, x))
    )
    sign = math.copysign(1, along if abs(along) > abs(across) else across)
    return sign * complex(x, y), abs(stretch) / spread, math.tanh(3 * sign * along)


def _patch(figure: cv2.typing.MatLike, centre: complex, step: complex, patch: int) -> cv2.typing.MatLike:
    """Sample a square about `centre`, moving by `step` for each pixel to the right."""
    if abs(step) > 1.4:  # Blur first, or thin lines would fall between the samples.
        figure = cv2.blur(figure, (round(abs(step) + 0.1),) * 2)
    origin = centre - step * (1 + 1j) * (patch - 1) / 2
    warp = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    return cv2.warpAffine(figure, warp, (patch, patch), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
