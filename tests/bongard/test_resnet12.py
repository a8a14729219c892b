import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.nn import functional as F

from ctx_bongard.models.pages import cropped_and_flipped, rotated
from ctx_bongard.models.resnet12 import ResNet12
from ctx_core.resolve.models import load_backbone


def test_it_has_the_papers_size_and_the_authors_names():
    network = ResNet12()
    assert sum(parameter.numel() for parameter in network.parameters()) == 8_100_032
    parts = ["conv1", "conv2", "conv3", "bn1", "bn2", "bn3", "downsample.0", "downsample.1"]
    expected = {f"layer{number}.{part}" for number in range(1, 6) for part in parts} | {"fc"}
    assert {name.rpartition(".")[0] for name in network.state_dict()} == expected


def test_it_computes_what_the_paper_describes():
    network = ResNet12((4, 8))
    pages = torch.randint(256, (3, 16, 16), dtype=torch.uint8)
    x = (pages[:, None] / 255 - 0.5) / 0.5
    for block in (network.layer1, network.layer2):
        y = F.leaky_relu(block.bn2(block.conv2(F.leaky_relu(block.bn1(block.conv1(x)), 0.1))), 0.1)
        x = F.max_pool2d(F.leaky_relu(block.bn3(block.conv3(y)) + block.downsample(x), 0.1), 2)
    torch.testing.assert_close(network(pages), network.fc(x.mean((2, 3))), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "side"), [("resnet12", 512), ("resnet12-narrow", 128)])
@pytest.mark.parametrize("size", [(104, 104), (900, 300), (1, 2000)])
def test_any_picture_becomes_a_square_page(name, side, size):
    backbone, image = load_backbone(name), Image.new("RGB", size, "black")
    page = backbone.preprocess(image)
    assert page.shape == backbone.augment(image, random.Random(0)).shape == (side, side)
    assert (page == 0).float().mean().item() == pytest.approx(min(size) / max(size), abs=0.01)


def test_the_papers_view_keeps_three_quarters_and_mirrors_half():
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    across, down = ([cropped_and_flipped(page, random.Random(s)) for s in range(40)] for page in (ramp, ramp.T.copy()))
    shares = [np.ptp(a) / 255 * (np.ptp(d) / 255) for a, d in zip(across, down, strict=True)]
    assert 0.74 < min(shares) < 0.8 < 0.95 < max(shares)
    assert 10 < sum(view[0, 0] > view[0, -1] for view in across) < 30


def test_rotating_loses_no_ink():
    image = Image.new("L", (128, 128), 255)
    ImageDraw.Draw(image).rectangle((4, 4, 123, 123), outline=0, width=4)
    for seed in range(8):
        view = Image.fromarray(rotated(np.array(image), random.Random(seed))).point(lambda grey: 255 * (grey > 128))
        ImageDraw.floodfill(view, (64, 64), 100)
        assert view.getpixel((0, 0)) != 100  # The frame is still closed.
