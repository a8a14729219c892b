"""`ctx predict` as a whole process, on files whose features are stored. Run this file itself to see peak memory."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import ctx_core
from ctx_core.features.cache import CachedBackbone
from ctx_core.storage.digests import digest_files
from ctx_core.storage.store import FeatureStore

FILES, FOLDER_SIZE, WIDTH = 100_000, 1000, 768
OURS = """
import atexit, ctx_cli.main
atexit.register(lambda: print(open("/proc/self/status").read()))
ctx_cli.main.main()
"""
# What a user would write instead. It trusts its own array, so it never looks whether a file has changed.
PEER = """
import csv, sys, numpy as np
from pathlib import Path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
paths, features = sorted(Path("library").rglob("*.png")), np.load("features.npy")
model = make_pipeline(StandardScaler(), SVC(kernel="linear")).fit(features[:16], [0, 1] * 8)
scores = model.decision_function(features)
csv.writer(open("peer.csv", "w")).writerows((paths[i], scores[i]) for i in np.argsort(-scores))
"""


def make_library(root: Path, count: int) -> None:
    """Small distinct files with random features put straight into the store, and concept.ctx."""
    rng, space = (
        np.random.default_rng(0),
        CachedBackbone(ctx_core.load_backbone("pixels"), ctx_core.Runtime.choose()).space,
    )
    examples = [root / f"{number}.png" for number in range(16)]
    for path in examples:
        Image.fromarray(rng.integers(0, 255, (16, 16, 3), dtype=np.uint8)).save(path)
    ctx_core.learn(examples[:8], examples[8:], out=root / "concept.ctx", backbone="pixels")
    with FeatureStore() as store:
        for start in range(0, count, FOLDER_SIZE):
            (folder := root / "library" / f"{start:07}").mkdir(parents=True)
            paths = [f"{folder}/{number}.png" for number in range(start, start + FOLDER_SIZE)]
            for path in paths:
                Path(path).write_text(path)
                os.utime(path, (0, 0))  # a file written just now would be read again
            vectors = map(np.ndarray.tobytes, rng.random((FOLDER_SIZE, WIDTH), np.float32) - 0.5)
            store.add_vectors(space, dict(zip(digest_files(paths, store), vectors, strict=True)))


def run_predict(root: Path, *paths: str) -> int:
    """Returns the peak memory in MB."""
    command = [sys.executable, "-c", OURS, "predict", "concept.ctx", *paths, "--csv", "ours.csv"]
    status = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


def test_predict_100k_stored_files(compare, monkeypatch):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        monkeypatch.setenv("CTX_CACHE_DIR", str(root / "cache"))
        make_library(root, FILES)
        np.save(root / "features.npy", np.random.default_rng(0).random((FILES, WIDTH), np.float32))
        os.sync()  # or writing out the library would be timed too
        run_predict(root, "library")
        peers = {"scikit-learn on a .npy": lambda: subprocess.run([sys.executable, "-c", PEER], cwd=root, check=True)}
        for peer in peers.values():
            peer()
        compare(lambda: run_predict(root, "library"), peers, items=FILES, slow=True)
        assert len((root / "ours.csv").read_text().splitlines()) == FILES + 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        os.environ["CTX_CACHE_DIR"] = str(root / "cache")
        make_library(root, 10 * FILES)
        folders = sorted(f"library/{folder.name}" for folder in (root / "library").iterdir())
        for count in (FILES // 10, FILES, 10 * FILES):
            print(f"{count:,} files: {run_predict(root, *folders[: count // FOLDER_SIZE])} MB", flush=True)
