"""The two sides of one problem, from a folder or a sheet."""

import io
import re
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ctx_bongard.datasets.classic import PANEL_BOXES, SHEET_SIZE
from ctx_core import CtxError, ImageRef
from ctx_core.images import UnreadableImage, find_images, images_in, load_image, subfolders

Sides = tuple[list[ImageRef], list[ImageRef]]
Frame = tuple[int, int, int, int]  # left, top, right, bottom

SIDE_NAMES = (("left", "right"), ("1", "0"), ("pos", "neg"), ("positive", "negative"), ("yes", "no"))
PANELS = 12
WORKING_SIZE = 1200  # of a sheet, while its frames are looked for


def read_sides(path: Path) -> Sides:
    """From subfolders such as left and right, from twelve images in order, or from the twelve frames of a sheet."""
    if not path.exists():
        raise CtxError(f"{path} does not exist. Give a problem's folder or its sheet.")
    folders = {folder.name.lower(): folder for folder in subfolders(path)}
    for left, right in SIDE_NAMES:
        if left in folders and right in folders:
            return _in_order(list(find_images(folders[left]))), _in_order(list(find_images(folders[right])))
    panels = _in_order(images_in(path)) if path.is_dir() else _cut(path)
    if len(panels) != PANELS:
        raise CtxError(
            f"{path} is not one problem: it has {len(panels)} images of its own. "
            "Give a sheet, a folder of twelve images with the left six first, or a folder with left and right in it."
        )
    return panels[: PANELS // 2], panels[PANELS // 2 :]


def _in_order(images: list[ImageRef]) -> list[ImageRef]:
    """2 before 10."""
    return sorted(images, key=lambda image: re.sub(r"\d+", lambda digits: digits[0].zfill(20), image.path))


def _cut(path: Path) -> list[ImageRef]:
    try:
        sheet = load_image(ImageRef(str(path)))
    except UnreadableImage as error:
        raise CtxError(f"Cannot read {path}: {error}.") from error
    if sheet.size == SHEET_SIZE and np.median(np.asarray(sheet)[:, :6]) > 250:
        return [ImageRef(str(path), box) for box in PANEL_BOXES]
    if len(frames := _frames(sheet)) != PANELS:
        raise CtxError(f"{path} is not a sheet of twelve framed panels: {len(frames)} were found. Give their folder.")
    return [_in_memory(sheet.crop(frame), f"{path}#{number}") for number, frame in enumerate(frames)]


def _frames(sheet: Image.Image) -> list[Frame]:
    """What lies within the largest set of equal boxes, down each column in turn."""
    scale = WORKING_SIZE / max(sheet.size)
    grey = np.asarray(sheet.convert("L").resize([max(1, round(scale * side)) for side in sheet.size]))
    contrast = cv2.absdiff(grey, cv2.medianBlur(grey, 51))  # against the paper nearby, however it is lit
    lines = (contrast > max(10, 0.3 * np.percentile(contrast, 98))).view(np.uint8)
    boxes = []
    for contour in cv2.findContours(lines, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        is_square = 0.6 < width / height < 1.7 and cv2.contourArea(cv2.convexHull(contour)) > 0.85 * width * height
        if is_square and 0.08 < max(width, height) / WORKING_SIZE < 0.34:
            boxes.append((x, y, x + width, y + height))
    outermost = np.array([box for box in boxes if not any(_holds(other, box) for other in boxes)]).reshape(-1, 4)
    if not len(outermost):
        return []
    widths = outermost[:, 2] - outermost[:, 0]
    frames = outermost[abs(widths / np.median(widths) - 1) < 0.2]
    frames = frames[frames[:, 0].argsort()]
    column = np.cumsum(np.diff(frames[:, 0], prepend=0) > np.median(widths) / 2)
    order, inset = np.lexsort((frames[:, 1], column)), np.array([1, 1, -1, -1]) * 0.04 * np.median(widths)
    return [tuple(((frames[i] + inset) / scale).round().astype(int).tolist()) for i in order]


def _holds(outer: Frame, inner: Frame) -> bool:
    margins = inner[0] - outer[0], inner[1] - outer[1], outer[2] - inner[2], outer[3] - inner[3]
    return outer != inner and min(margins) >= 0


def _in_memory(picture: Image.Image, name: str) -> ImageRef:
    picture.save(content := io.BytesIO(), "PNG", compress_level=1)
    return ImageRef(name, content=content.getvalue)
