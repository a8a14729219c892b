"""An encoder that sees a drawing as a set of figures."""

import math
import random

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from ctx_bongard.models.codes import CodedEncoder, Codes
from ctx_bongard.models.figure_cutter import MEASURES, PAGE, STAMPS, cut_figures
from ctx_bongard.models.pages import DrawingBackbone, Pixels, rotated

FEATURES = 128
POSE_WIDTH = 128
FREQUENCY = 3.0
ROUND_BATCH = 16
FEWEST_STAMPS, SHUT = 4, -10.0


def _convolution(inputs: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, width, kernel, stride, padding, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)
    )


def _dense(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width))


class FigureNet(CodedEncoder):
    """The rows of `cut_figures` [N, 8, 17 + patch^2] to features [N, 128].

    Each figure's patch and measures make a token, and a picture is the maximum and the mean of its tokens. Two
    codes are read from that. The *graded* one moves smoothly with attributes such as convexity. The *sharp* one
    passes through a sine, so that a slightly different drawing is as far away as a wholly different one, which lets
    a linear classifier tell "exactly this" from "anything else". A learned gate blends them:

        features = (1 - gate) graded + gate sqrt(2) sin(3 sharp + phase)

    The gate opens only for pictures with Bongard-LOGO's stamps. Left to itself, it mistakes jagged lines for them.
    """

    phase: Tensor

    def __init__(self, patch: int, width: int, hidden: int) -> None:
        super().__init__()
        self.patch = patch
        self.look = nn.Sequential(
            _convolution(1, width, kernel=8, stride=4),
            _convolution(width, width),
            _convolution(width, 2 * width, stride=2),
            _convolution(2 * width, 2 * width),
            _convolution(2 * width, 4 * width, stride=2),
            nn.Flatten(),
            _dense(4 * width * (patch // 16) ** 2, hidden),
            nn.ReLU(),
        ).to(memory_format=torch.channels_last)
        self.pose = nn.Sequential(
            nn.BatchNorm1d(2 * MEASURES - 2, affine=False), nn.Linear(2 * MEASURES - 2, POSE_WIDTH), nn.ReLU()
        )
        self.token = nn.Sequential(_dense(hidden + POSE_WIDTH, hidden), nn.ReLU())
        self.graded, self.sharp = _dense(2 * hidden, FEATURES), _dense(2 * hidden, FEATURES)
        self.gate = nn.Linear(2 * hidden, 1)
        nn.init.constant_(self.gate.bias, -1)
        self.register_buffer("phase", 2 * math.pi * torch.rand(FEATURES))

    def codes(self, figures: Tensor) -> Codes:
        present = figures[..., 0] > 0  # [N, 8]
        counts = present.sum(1, keepdim=True)
        measures = figures[..., 1:MEASURES] / 255
        measures = torch.cat([measures, measures - (measures.sum(1) / counts)[:, None]], 2)  # and relative to the rest
        slots = present.flatten().nonzero()[:, 0]
        # Libraries build kernels anew for each batch size, so repeat a few figures to make it a round one.
        rounded = slots[torch.arange(len(slots) + -len(slots) % ROUND_BATCH, device=slots.device) % len(slots)]
        patches = (figures.flatten(0, 1)[rounded, MEASURES:] / 255).view(-1, self.patch, self.patch, 1)
        looks, poses = self.look(patches.permute(0, 3, 1, 2)), self.pose(measures.flatten(0, 1)[rounded])
        tokens = self.token(torch.cat([looks, poses], 1))[: len(slots)]
        sets = (
            tokens.new_zeros(present.numel(), tokens.shape[1]).index_copy(0, slots, tokens).unflatten(0, present.shape)
        )
        picture = torch.cat([sets.amax(1), sets.sum(1) / counts], 1)
        graded, sharp = (F.rms_norm(code(picture).float(), [FEATURES]) for code in (self.graded, self.sharp))
        waves = math.sqrt(2) * torch.sin(FREQUENCY * sharp + self.phase)
        stamped = figures[..., STAMPS].sum(1, keepdim=True) >= FEWEST_STAMPS
        gate = torch.where(stamped, self.gate(picture).float(), SHUT)
        return Codes(torch.lerp(graded, waves, gate.sigmoid()), graded, sharp, gate)


class Figures(DrawingBackbone):
    size = PAGE

    def __init__(self, patch: int = 48, width: int = 48, hidden: int = 256) -> None:
        self.patch, self.width, self.hidden = patch, width, hidden
        self.batch_size = 64 if width <= 48 else 32

    def fingerprint(self) -> str:
        return f"figures {self.patch} {self.width} {self.hidden}"

    def preprocess(self, image: Image.Image) -> Tensor:
        return self._cut(self.page(image))

    def augment(self, image: Image.Image, rng: random.Random) -> Tensor:
        return self._cut(rotated(self.page(image), rng))

    def module(self) -> nn.Module:
        return FigureNet(self.patch, self.width, self.hidden)

    def _cut(self, page: Pixels) -> Tensor:
        """Faint ink is darkened to black first, and grey paper whitened."""
        darkest, lightest = cv2.minMaxLoc(page)[:2]
        if (darkest, lightest) != (0, 255):
            gain = 255 / max(lightest - darkest, 64)
            page = np.asarray(cv2.convertScaleAbs(page, alpha=gain, beta=255 - gain * lightest))
        return torch.from_numpy(cut_figures(page, self.patch))
