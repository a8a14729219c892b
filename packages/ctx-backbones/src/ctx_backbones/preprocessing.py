"""Frames a picture as timm's and open_clip's own transforms do."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Preprocessing:
    """As the weights' publisher states it: resize to `size / crop_share`, then crop or pad the centre to `size`."""

    size: tuple[int, int]  # width, height
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str = "bicubic"
    framing: str = "shortest"  # the side that is made to fit; "squash" fits both
    crop_share: float = 1.0
    fill: tuple[int, ...] = (0, 0, 0)

    def fingerprint(self) -> str:
        """Stored concepts and runs hold this text, so it cannot change."""
        return (
            f"Preprocessing(size={self.size[0]}, mean={self.mean}, std={self.std}, "
            f"interpolation={self.interpolation!r}, framing={self.framing!r}, crop_share={min(1.0, self.crop_share)})"
        )

    def frame(self, image: Image.Image) -> Tensor:
        """Bytes [H, W, 3]. Only the pixels that the crop keeps are computed."""
        resized = self._resized(image.size)
        if (
            tuple(resized) == self.size
            and image.width >= self.size[0]
            and self.interpolation in ("bilinear", "bicubic")
        ):
            # Within a level or two of Pillow's, in a fifth of the time. It cannot crop between pixels.
            planes = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None]
            return F.interpolate(planes, self.size[::-1], mode=self.interpolation, antialias=True)[0].permute(1, 2, 0)
        sides = zip(image.size, resized, self.size, strict=True)
        (left, right, width), (top, bottom, height) = (_centre(*side) for side in sides)
        resample = Image.Resampling.__members__.get(self.interpolation.upper(), Image.Resampling.BICUBIC)
        image = image.resize((width, height), resample, (left, top, right, bottom))
        if image.size == self.size:
            return torch.from_numpy(np.array(image))
        padded = Image.new("RGB", self.size, self.fill)
        padded.paste(image, ((self.size[0] - width) // 2, (self.size[1] - height) // 2))
        return torch.from_numpy(np.array(padded))

    def _resized(self, size: tuple[int, int]) -> list[int]:
        target = [math.floor(side / self.crop_share) for side in self.size]
        if self.framing == "squash":
            return target
        if self.framing == "shortest" and target[0] == target[1]:  # torchvision rounds down
            return [int(target[0] * side / min(size)) for side in size]
        ratio = (max if self.framing == "longest" else min)(size[0] / target[0], size[1] / target[1])
        return [max(1, round(side / ratio)) for side in size]


def width_and_height(size: int | list[int]) -> tuple[int, int]:
    """From a configuration's side, [height, width] or [channels, height, width]."""
    return (size, size) if isinstance(size, int) else (size[-1], size[-2:][0])


def _centre(old: int, new: int, most: int) -> tuple[float, float, int]:
    """Of a side resized from `old` to `new`: where its middle `most` pixels began and ended, and how many there are."""
    kept = min(new, most)
    start = round((new - kept) / 2)
    return start * old / new, (start + kept) * old / new, kept
