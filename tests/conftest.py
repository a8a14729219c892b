import json
import os
import random
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings
from PIL import Image, ImageDraw

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(os.environ.get("CTX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
PATTERNS = {
    "circles": lambda draw, x, y, ink: draw.ellipse((x - 18, y - 18, x + 18, y + 18), ink),
    "squares": lambda draw, x, y, ink: draw.rectangle((x - 24, y - 24, x + 24, y + 24), ink),
    "crosses": lambda draw, x, y, ink: [draw.line(ends, ink, 8) for ends in ((x, 0, x, 64), (0, y, 64, y))],
    "stripes": lambda draw, x, y, ink: [draw.line((x + dx, 0, x + dx, 64), ink, 8) for dx in (-22, 0, 22)],
    "dots": lambda draw, x, y, ink: [draw.circle((x + i, y + j), 7, ink) for i in (-20, 20) for j in (-20, 20)],
    "rings": lambda draw, x, y, ink: draw.circle((x, y), 27, None, ink, 7),
}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared_data():
    """Public datasets that are not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("set CTX_TEST_DATA to test on the public datasets")
    return SHARED_DATA


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Six class folders of 24 small pictures, which `pixels` tells apart. Copy them before changing them."""
    root, rng = tmp_path_factory.mktemp("data") / "photos", random.Random(0)
    for name, paint in PATTERNS.items():
        (root / name).mkdir(parents=True)
        for number in range(24):
            image = Image.new("RGB", (64, 64), tuple(rng.randint(215, 255) for _ in "rgb"))
            ink = tuple(rng.randint(0, 90) for _ in "rgb")
            paint(ImageDraw.Draw(image), rng.randint(29, 35), rng.randint(29, 35), ink)
            image.save(root / name / f"{number:02}.png")
    return root


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


class Command:
    """Runs `ctx` in this process, in a temporary working folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *args):
        from ctx_cli.main import run

        self.capsys.readouterr()
        return Outcome(run([str(arg) for arg in args]), *self.capsys.readouterr())

    def json(self, *args):
        code, out, err = self(*args, "--json")
        assert code == 0, err
        return json.loads(out)

    def error(self, *args):
        """The one message of a command that must refuse."""
        code, out, err = self(*args)
        assert (code, out) == (2, ""), err
        assert err.count("Error") >= 1 and "Traceback" not in err
        return err[err.index("Error") :]


@pytest.fixture
def ctx(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
