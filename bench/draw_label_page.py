"""Draws docs/label.png: `ctx label` at work on landscapes that are painted here, so no one's photo is in it."""

import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps
from playwright.sync_api import sync_playwright

WIDTH, HEIGHT, COUNT = 900, 900, 200
LIGHTS = {  # the sky's top and bottom, the sun, the hills and the water
    "day": ("#4b9fe1", "#d8f0fa", "#fff6c9", "#4f9a62", "#2b7fb5"),
    "sunset": ("#5b3a8c", "#ffb25e", "#ffe9a8", "#4a2c52", "#b3566b"),
    "night": ("#0b1033", "#34508a", "#eef1ff", "#101c38", "#16305c"),
    "dawn": ("#8fb6d9", "#ffe1dc", "#fffaf0", "#6d8fa0", "#7fa9c4"),
}
# Each part is a colour and its corners, with y up from the ground. None stands for any bright colour.
THINGS = {
    "sailboat": [
        ("#fff", (0.05, 0.25, 0.05, 1.6, 0.8, 0.25)),
        (None, (-0.03, 0.25, -0.03, 1.35, -0.6, 0.25)),
        ("#3a2620", (-0.75, 0.18, 0.9, 0.18, 0.6, -0.1, -0.55, -0.1)),
    ],
    "steamer": [
        ("#222", (-0.1, 0.4, -0.1, 0.9, 0.15, 0.9, 0.15, 0.4)),
        ("#fff", (-0.6, 0.2, -0.6, 0.55, 0.45, 0.55, 0.55, 0.2)),
        (None, (-0.95, 0.25, 1.05, 0.25, 0.75, -0.1, -0.85, -0.1)),
    ],
    "lighthouse": [
        ("#fff", (-0.28, 0, -0.17, 1.4, 0.17, 1.4, 0.28, 0)),
        ("#d8433b", (-0.24, 0.5, -0.21, 0.9, 0.21, 0.9, 0.24, 0.5)),
        ("#ffe27a", (-0.14, 1.4, -0.14, 1.6, 0.14, 1.6, 0.14, 1.4)),
        ("#d8433b", (-0.24, 1.6, 0, 1.85, 0.24, 1.6)),
        ("#39404d", (-0.8, -0.15, -0.4, 0.1, 0.45, 0.12, 0.85, -0.15)),
    ],
    "tent": [(None, (-0.9, 0, 0, 1.1, 0.9, 0)), ("#2a2030", (-0.25, 0, 0, 0.7, 0.25, 0))],
    "house": [
        ("#f7ecd9", (-0.6, 0, -0.6, 0.7, 0.6, 0.7, 0.6, 0)),
        (None, (-0.8, 0.7, 0, 1.3, 0.8, 0.7)),
        ("#6b4226", (-0.13, 0, -0.13, 0.45, 0.13, 0.45, 0.13, 0)),
    ],
}


def paint(thing: str, light: str, rng: random.Random) -> Image.Image:
    top, bottom, sun, hills, water = LIGHTS[light]
    horizon = rng.randint(480, 620)
    image = Image.new("RGB", (WIDTH, HEIGHT), hills if thing in ("tent", "house") else water)
    sky = ImageOps.colorize(Image.linear_gradient("L").resize((WIDTH, horizon)), top, bottom)
    draw = ImageDraw.Draw(sky)
    draw.circle(
        (rng.randint(90, 810), horizon - rng.randint(60, 140 if light == "sunset" else 400)), rng.randint(40, 90), sun
    )
    for _ in range(rng.randint(0, 4)):
        x, size = rng.randint(0, WIDTH), rng.randint(60, 260)
        draw.polygon((x - 1.5 * size, horizon, x, horizon - size, x + 1.5 * size, horizon), hills)
    image.paste(sky)
    draw = ImageDraw.Draw(image)
    for _ in range(0 if thing in ("tent", "house") else 25):
        x, y = rng.randint(0, WIDTH), rng.randint(horizon + 15, HEIGHT)
        draw.line((x, y, x + rng.randint(25, 90), y), bottom, 3)
    for y in sorted(rng.randint(horizon + 40, HEIGHT - 70) for _ in range(rng.choice([1, 1, 2]))):
        x, size, bright = rng.randint(180, 720), rng.randint(90, 230), f"hsl({rng.randint(0, 359)}, 70%, 58%)"
        for colour, corners in THINGS[thing]:
            draw.polygon(
                [(x + size * u, y - size * v) for u, v in zip(corners[::2], corners[1::2], strict=True)],
                colour or bright,
            )
    return image.reduce(2)


def main(folder: Path) -> None:
    rng = random.Random(0)
    (folder / "Photos").mkdir()
    for number in range(COUNT):
        thing, light = rng.choice(["sailboat", *THINGS]), rng.choice(list(LIGHTS))
        paint(thing, light, rng).save(folder / "Photos" / f"{number}-{thing}-{light}.png")
    command = [
        sys.executable,
        "-m",
        "ctx_cli",
        "label",
        "sailboats.ctx",
        "Photos",
        "--text",
        "a sailboat at sunset",
        "--no-open",
    ]
    with (
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process,
        sync_playwright() as driver,
    ):
        try:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 760})
            page.set_default_timeout(600_000)
            page.goto(process.stdout.readline().strip())
            page.get_by_text(f"of {COUNT}", exact=True).wait_for()
            for count in (8, 8, 4):
                for picture in page.locator("#batch .picture").all()[:count]:
                    page.keyboard.press("y" if "sailboat-sunset" in picture.get_attribute("title") else "n")
                page.wait_for_timeout(3000)
            page.screenshot(path=Path(__file__).parents[1] / "docs/label.png")
        finally:
            process.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
