import cmath
import math

import numpy as np
import pytest
from PIL import Image, ImageDraw

from ctx_bongard.induction.perception.drawing import Drawing
from ctx_bongard.induction.perception.page import ink_of
from ctx_bongard.induction.vocabulary.measurements import measure, measurements


class Sketch:
    """Draws with Pillow, on a page that runs from 0 to 100 with y down."""

    def __init__(self, size=300, pen=1.5):
        self.image = Image.new("RGB", (size, size), "white")
        self.scale, self.width = size / 100, max(1, round(pen * size / 100))

    def line(self, *points):
        corners = [(self.scale * point.real, self.scale * point.imag) for point in points]
        ImageDraw.Draw(self.image).line(corners, "black", self.width, "curve")
        return self

    def polygon(self, sides, centre=50 + 50j, radius=30, turn=0.0, solid=False):
        points = [centre + cmath.rect(radius, turn + math.tau * k / sides) for k in range(sides + 2)]
        if solid:
            ImageDraw.Draw(self.image).polygon([(self.scale * p.real, self.scale * p.imag) for p in points], "black")
        return self.line(*points)

    def circle(self, centre=50 + 50j, radius=30, solid=False):
        return self.polygon(60, centre, radius, solid=solid)

    def seen(self):
        return Drawing(ink_of(self.image))

    def measured(self):
        return dict(zip((each.name for each in measurements()), measure(self.seen()).tolist(), strict=True))


@pytest.fixture
def sketch():
    return Sketch


@pytest.fixture
def rng():
    return np.random.default_rng(0)
