"""`ctx predict` as a whole process, on files whose features and regions are stored, and a round of feedback on them.

Run this file itself, with a number of files, to see CPU seconds and peak memory. A million take 12 GB of disk.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import ctx_core
from ctx_core.features.cache import CachedBackbone
from ctx_core.storage.digests import digest_files
from ctx_core.storage.store import FeatureStore

FILES, FOLDER_SIZE, WIDTH, BACKBONE = 100_000, 1000, 768, "siglip2-b16"
OURS = """
import atexit, ctx_cli.main
atexit.register(lambda: print(open("/proc/self/status").read()))
ctx_cli.main.main()
"""
# What a user would write instead: the same scores from a saved ranker and mapped arrays, for files that are unchanged.
ALIKE = """
import csv, os, numpy as np, torch
from pathlib import Path
from torch.nn.functional import normalize
paths = sorted(map(str, Path("library").rglob("*.png")))
assert not any(os.stat(path).st_mtime_ns for path in paths)
vectors, levels, steps = (torch.from_numpy(np.load(f"{name}.npy", "c")) for name in ("features", "levels", "steps"))
sample = normalize(vectors[:: len(paths) // 2048][:2048])
axes = torch.linalg.eigh(sample.T.cov()).eigenvectors[:, -96:]
whole, regional, keys = torch.randn(768), torch.randn(3, 320), normalize((sample - sample.mean(0)) @ axes)
centre, votes, scores = sample.mean(0), sample @ whole, []
for x, regions, step in zip(vectors.split(256), levels.split(256), steps.split(256)):
    near = (normalize(((unit := normalize(x)) - centre) @ axes) @ keys.T).topk(10).indices
    scores.append(unit @ whole + votes[near].mean(1) + (regions.float() @ regional.T * step).amax(1).sum(1))
scores, order = torch.cat(scores).sort(descending=True)
csv.writer(open("peer.csv", "w")).writerows(zip((paths[i] for i in order.tolist()), scores.tolist()))
"""
# This one has no regions and no context, and never looks whether a file has changed.
SIMPLER = """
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
    rng, encoder = np.random.default_rng(0), CachedBackbone(ctx_core.load_backbone(BACKBONE), ctx_core.Runtime.choose())
    examples = [root / f"{number}.png" for number in range(16)]
    for path in examples:
        Image.fromarray(rng.integers(0, 255, (16, 16, 3), dtype=np.uint8)).save(path)
    ctx_core.learn(examples[:8], examples[8:], text="noise", out=root / "concept.ctx", backbone=BACKBONE)
    regions = encoder.layout.compress(torch.randn(FOLDER_SIZE, len(encoder.layout.boxes), WIDTH)).packed().numpy()
    with FeatureStore() as store:
        for start in range(0, count, FOLDER_SIZE):
            (folder := root / "library" / f"{start:07}").mkdir(parents=True)
            paths = [f"{folder}/{number}.png" for number in range(start, start + FOLDER_SIZE)]
            for path in paths:
                Path(path).write_text(path)
                os.utime(path, (0, 0))  # a file written just now would be read again
            keys, vectors = digest_files(paths, store), rng.random((FOLDER_SIZE, WIDTH), np.float32) - 0.5
            for space, rows in ((encoder.space, vectors), (encoder.region_space, regions)):
                store.add_vectors(space, dict(zip(keys, map(np.ndarray.tobytes, rows), strict=True)))
    os.sync()  # or writing out the library would be timed too


def run_predict(root: Path, *paths: str) -> int:
    """Returns the peak memory in MB."""
    command = [sys.executable, "-c", OURS, "predict", "concept.ctx", *paths, "--csv", "ours.csv"]
    status = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


@pytest.fixture(scope="module")
def root():
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTX_CACHE_DIR", f"{name}/cache")
        make_library(Path(name).resolve(), FILES)
        yield Path(name).resolve()


def test_predict_100k_stored_files(compare, root):
    rng = np.random.default_rng(0)
    np.save(root / "features.npy", rng.random((FILES, WIDTH), np.float32))
    np.save(root / "levels.npy", rng.integers(-127, 127, (FILES, 25, 320), np.int8))
    np.save(root / "steps.npy", rng.random((FILES, 25, 1), np.float32))
    os.sync()
    run_predict(root, "library")
    scripts = {"torch on .npy files": ALIKE, "scikit-learn on whole images": SIMPLER}
    peers = {
        name: partial(subprocess.run, [sys.executable, "-c", script], cwd=root, check=True)
        for name, script in scripts.items()
    }
    for peer in peers.values():
        peer()
    compare(lambda: run_predict(root, "library"), peers, items=FILES, slow=True)
    assert len((root / "ours.csv").read_text().splitlines()) == FILES + 1


def test_answers_to_next_batch_in_100k(compare, root):
    concept = ctx_core.load_concept(root / "concept.ctx")
    library, answers = ctx_core.Library(concept, root / "library"), {row: row % 2 for row in range(32)}
    library.search(concept)
    compare(lambda: library.doubtful(library.search(library.teach(concept, answers))), {}, items=FILES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        root, count = Path(name).resolve(), int(sys.argv[1])
        os.environ["CTX_CACHE_DIR"] = str(root / "cache")
        make_library(root, count)
        folders = sorted(f"library/{folder.name}" for folder in (root / "library").iterdir())
        for some in (count // 100, count // 10, count):
            before, peak = sum(os.times()[2:4]), run_predict(root, *folders[: some // FOLDER_SIZE])
            print(f"{some:,} files: {sum(os.times()[2:4]) - before:.1f} CPU s, {peak} MB", flush=True)
