"""`ctx label` as a whole process, on made-up files whose features and regions are stored for the default backbone.

Run this file itself for processor seconds, which a busy machine changes less.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import ctx_core
from ctx_core.backbones import DEFAULT_BACKBONE
from ctx_core.features.cache import CachedBackbone
from ctx_core.storage.digests import digest_files
from ctx_core.storage.store import FeatureStore

FILES, FOLDER_SIZE, KINDS, WIDTH = 100_000, 1000, 50, 768
IMPORT_TORCH = [sys.executable, "-c", "import gc, os; gc.set_threshold(100_000); import torch; os._exit(0)"]


def make_library(root: Path) -> None:
    """Kinds that overlap. A file's name ends in its kind, and the first is the one that is sought."""
    encoder = CachedBackbone(ctx_core.load_backbone(DEFAULT_BACKBONE), ctx_core.Runtime.choose())
    torch.manual_seed(0)
    kinds, layout = torch.randn(KINDS, WIDTH).repeat(FOLDER_SIZE // KINDS, 1) / 4, encoder.layout
    regions = layout.compress(kinds[:, None] + torch.randn(FOLDER_SIZE, len(layout.boxes), WIDTH)).packed().numpy()
    with FeatureStore() as store:
        for start in range(0, FILES, FOLDER_SIZE):
            (folder := root / "library" / f"{start:07}").mkdir(parents=True)
            paths = [f"{folder}/{number}-{number % KINDS}.png" for number in range(FOLDER_SIZE)]
            for path in paths:
                Path(path).write_text(path)
                os.utime(path, (0, 0))  # a file written just now would be read again
            digests, vectors = digest_files(paths, store), (kinds + torch.randn_like(kinds)).numpy()
            for space, rows in ((encoder.space, vectors), (encoder.region_space, regions)):
                store.add_vectors(space, {digest: row.tobytes() for digest, row in zip(digests, rows, strict=True)})
    os.sync()


class Label:
    """The command, and the requests that its page makes."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.process, self.url = process, process.stdout.readline().strip()

    def ask(self, name: str, fields: dict | None = None) -> dict:
        body = None if fields is None else json.dumps(fields).encode()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}api/{name}", body) as reply:
            self.state = json.load(reply)
        return self.state

    def first_grid(self) -> None:
        while not self.ask("state")["questions"]:
            time.sleep(0.05)

    def whole_library(self) -> None:
        while not self.ask("state")["progress"]["finished"]:
            time.sleep(0.2)

    def next_batch(self) -> None:
        labels = {each["id"]: "yes" if each["path"].endswith("-0.png") else "no" for each in self.state["questions"]}
        self.ask("answer", {"labels": labels})
        assert len(self.ask("next", {})["questions"]) == 8

    def processor_seconds(self) -> float:
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def started(root: Path) -> Iterator[Label]:
    examples = [f"library/0000000/{number * KINDS}-0.png" for number in range(3)]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "ctx_cli",
            "label",
            f"{folder}/a.ctx",
            "library",
            "--no-open",
            "--pos",
            *examples,
        ]
        with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield Label(process)
            finally:
                process.kill()


@pytest.fixture(scope="module")
def root():
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTX_CACHE_DIR", f"{name}/cache")
        make_library(root := Path(name).resolve())
        yield root


def test_start_to_first_grid(compare, root):
    def first_grid():
        with started(root) as label:
            label.first_grid()

    first_grid()
    compare(first_grid, {"importing torch": lambda: subprocess.run(IMPORT_TORCH, check=True)}, slow=True)


def test_answer_to_next_batch(compare, root):
    with started(root) as label:
        label.whole_library()
        compare(label.next_batch)


def main(root: Path) -> None:
    subprocess.run(IMPORT_TORCH, check=True)
    print(f"Importing torch: {os.times().children_user + os.times().children_system:.2f} s")
    with started(root) as label:
        label.first_grid()
        print(f"To the first grid: {label.processor_seconds():.2f} s")
        label.whole_library()
        marks = [label.processor_seconds()]
        print(f"To all {FILES:,} images: {marks[0]:.2f} s")
        for _ in range(12):
            label.next_batch()
            marks.append(label.processor_seconds())
        each = [round(1000 * (after - before)) for before, after in itertools.pairwise(marks)]
        print(f"Answer to next batch: {statistics.median(each)} ms, the median of {each}")
        print(
            "Peak memory:",
            Path(f"/proc/{label.process.pid}/status").read_text().partition("VmHWM:")[2].split("\n")[0].strip(),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["CTX_CACHE_DIR"] = f"{name}/cache"
        make_library(Path(name).resolve())
        main(Path(name).resolve())
