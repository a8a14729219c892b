"""The built-in example: coloured shapes, of which some pairs of a colour and a shape are never seen.

It is written as the files that a user would bring. The word vectors are random, so they know only which names
share a word; the hierarchy and the attributes know which colours and which shapes are alike.
"""

import itertools
import random
from pathlib import Path

from PIL import Image, ImageDraw

COLOURS = {
    "red": (220, 40, 40),
    "orange": (235, 140, 30),
    "yellow": (225, 215, 50),
    "green": (50, 175, 80),
    "blue": (50, 90, 220),
    "purple": (150, 60, 200),
}
SHAPES = {
    "disc": "round",
    "ring": "round",
    "square": "boxy",
    "frame": "boxy",
    "triangle": "pointed",
    "wedge": "pointed",
}
HOLLOW = ("ring", "frame")
SIDE, IMAGES, WIDTH = 48, 20, 16


def write_example(folder: Path) -> tuple[Path, dict[str, Path]]:
    """The folder of images, and the other files by the name of their setting."""
    rng = random.Random(0)
    pairs = list(itertools.product(COLOURS, SHAPES))
    for colour, shape in pairs:
        (target := folder / "images" / f"{colour}_{shape}").mkdir(parents=True)
        for number in range(IMAGES):
            _draw(COLOURS[colour], shape, rng).save(target / f"{number}.png")
    words = dict.fromkeys([*COLOURS, *SHAPES, *SHAPES.values(), "hollow", "reddish", "greenish", "bluish"])
    lines = {
        "unseen": [f"{colour}_{shape}" for colour, shape in zip(COLOURS, SHAPES, strict=True)],
        "vectors": [word + "".join(f" {rng.gauss(0, 1):.3f}" for _ in range(WIDTH)) for word in words],
        "hierarchy": [f"{c}_{s},{s}" for c, s in pairs] + [f"{shape},{kind}" for shape, kind in SHAPES.items()],
        "attributes": ["class,hollow,reddish,greenish,bluish"]
        + [",".join(map(str, (f"{c}_{s}", int(s in HOLLOW), *COLOURS[c]))) for c, s in pairs],
    }
    for name, content in lines.items():
        (folder / name).write_text("\n".join(content))
    return folder / "images", {name: folder / name for name in lines}


def _draw(colour: tuple[int, int, int], shape: str, rng: random.Random) -> Image.Image:
    image = Image.new("RGB", (SIDE, SIDE), (rng.randint(215, 255),) * 3)
    ink = tuple(channel + rng.randint(-30, 20) for channel in colour)
    x, y, radius = SIDE / 2 + rng.uniform(-2, 2), SIDE / 2 + rng.uniform(-2, 2), rng.uniform(15, 19)
    pen, box = ImageDraw.Draw(image), (x - radius, y - radius, x + radius, y + radius)
    if SHAPES[shape] == "pointed":
        pen.regular_polygon((x, y, radius), 3, 180 * (shape == "wedge"), ink)
    else:
        draw = pen.ellipse if SHAPES[shape] == "round" else pen.rectangle
        draw(box, None if shape in HOLLOW else ink, ink, 5)
    return image
