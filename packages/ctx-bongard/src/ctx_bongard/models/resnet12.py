"""The encoder of drawings of Raghuraman et al., with the parameter names of their checkpoints."""

import random
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from ctx_bongard.models.pages import DrawingBackbone, cropped_and_flipped, rotated

WIDTHS = (32, 64, 128, 256, 512)
FEATURES = 128
LEAK = 0.1


class Block(nn.Module):
    """pool(leaky(three 3x3 convolutions + a 1x1 shortcut)), each convolution followed by BatchNorm."""

    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width))
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        y = F.leaky_relu_(self.bn1(self.conv1(x)), LEAK)
        y = F.leaky_relu_(self.bn2(self.conv2(y)), LEAK)
        # Sliced, not strided: oneDNN's backward pass of a strided 1x1 convolution on one channel corrupts memory.
        shortcut = self.downsample(x[..., :: self.stride, :: self.stride])
        # Pooling commutes with the activation, and leaves it a quarter of the work.
        return F.leaky_relu(F.max_pool2d(self.bn3(self.conv3(y)) + shortcut, 2), LEAK)


class ResNet12(nn.Module):
    """Grey pages of bytes [N, H, W] to features [N, 128]. `stride` belongs to the first convolution."""

    def __init__(self, widths: Sequence[int] = WIDTHS, stride: int = 1) -> None:
        super().__init__()
        for number, (inputs, width) in enumerate(zip((1, *widths), widths, strict=False), start=1):
            self.add_module(f"layer{number}", Block(inputs, width, stride if number == 1 else 1))
        self.fc = nn.Linear(widths[-1], FEATURES)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="leaky_relu")
        self.to(memory_format=torch.channels_last)

    def forward(self, pages: Tensor) -> Tensor:
        x = (pages[..., None] / 127.5 - 1).permute(0, 3, 1, 2)  # [-1, 1], channels last
        for block in self.children():
            if block is not self.fc:
                x = block(x)
        return self.fc(x.mean((2, 3)))


class ResNet12Backbone(DrawingBackbone):
    size = 512
    batch_size = 1

    def fingerprint(self) -> str:
        return f"resnet12 {self.size}"

    def preprocess(self, image: Image.Image) -> Tensor:
        return torch.from_numpy(self.page(image))

    def augment(self, image: Image.Image, rng: random.Random) -> Tensor:
        return torch.from_numpy(cropped_and_flipped(self.page(image), rng))

    def module(self) -> nn.Module:
        return ResNet12()


class NarrowResNet12Backbone(ResNet12Backbone):
    """The same network for CPUs, with about a four-hundredth of the arithmetic. Its views are rotated, not cropped."""

    size = 128
    batch_size = 32

    def augment(self, image: Image.Image, rng: random.Random) -> Tensor:
        return torch.from_numpy(rotated(self.page(image), rng))

    def module(self) -> nn.Module:
        return ResNet12((16, 24, 48, 96, 128), stride=2)
