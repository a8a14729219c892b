"""Every command as a new process, and its Python equivalent, at a usual size and at ten times it.

The `pixels` backbone leaves only ctx's own work. A command's limit is starting Python and importing torch.
"""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import ctx_core
from ctx_core import Protocol

BASELINES = ["prototype", "knn", "svm"]
CLASSIFIERS = " ".join(f"--classifier {name}" for name in BASELINES)
# A child's peak memory starts from its parent's, so a small launcher stands between pytest and the command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""

JOBS = {  # the command line and the Python call, for `n` times the usual size
    "embed_cold": ("embed photos --backbone pixels", lambda n: ctx_core.embed("photos", "pixels")),
    "embed_warm": ("embed photos --backbone pixels", lambda n: ctx_core.embed("photos", "pixels")),
    "eval": (
        f"eval photos --backbone pixels {CLASSIFIERS} --episodes {{n}}000",
        lambda n: ctx_core.evaluate("photos", BASELINES, backbone="pixels", protocol=Protocol(episodes=1000 * n)),
    ),
    "train": (
        "train --plugin svm_mimic photos --backbone pixels --steps {n}0 --validations 1 --episodes 200",
        lambda n: ctx_core.train("svm_mimic", "photos", backbone="pixels", steps=10 * n, validations=1, episodes=200),
    ),
    "learn": (
        "learn --pos photos/0/few --neg photos/1/few --backbone pixels --out learned.ctx",
        lambda n: ctx_core.learn("photos/0/few", "photos/1/few", backbone="pixels"),
    ),
    "find": (
        "find photos --pos photos/0/few --backbone pixels",
        lambda n: ctx_core.find("photos", pos="photos/0/few", backbone="pixels"),
    ),
    "eval_ways": (
        "eval photos --backbone pixels --ways 5 --shots 5 --episodes {n}000",
        lambda n: ctx_core.evaluate("photos", backbone="pixels", protocol=Protocol([5], episodes=1000 * n, ways=5)),
    ),
    "predict": (
        "predict concept.ctx photos",
        lambda n: ctx_core.predict("concept.ctx", "photos"),
    ),
}


def save_noise(path, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.integers(0, 256, (32, 32, 3), dtype=np.uint8)).save(path)
    os.utime(path, (1e9, 1e9))  # the store rereads files written in the last seconds


def launch(*args):
    output = subprocess.check_output([sys.executable, "-Sc", LAUNCHER, sys.executable, *args])
    return int(output)


@pytest.fixture(scope="module")
def import_torch():
    def once():
        start = time.perf_counter()
        launch("-c", "import torch")
        return time.perf_counter() - start

    return min(once() for _ in range(3))


@pytest.fixture
def command(compare, benchmark):
    def timed(line, **options):
        def run():
            benchmark.extra_info["peak_bytes"] = launch("-m", "ctx_cli", *line.split())

        compare(run, **options)

    return timed


@pytest.fixture(scope="module", params=[1, 10], ids=["1000_images", "10000_images"])
def size(request, tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("commands"), np.random.default_rng(0)
    for number in range(1000 * request.param):
        few = "few" if number < 100 * request.param else ""
        save_noise(root / "photos" / str(number % 10) / few / f"{number}.jpg", rng)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("CTX_CACHE_DIR", str(root / "cache"))
        JOBS["learn"][1](1).save("concept.ctx")
        yield request.param


@pytest.mark.parametrize("interface", ["cli", "python"])
@pytest.mark.parametrize("job", JOBS)
def test_job(compare, command, import_torch, size, job, interface):
    line, call = JOBS[job]
    ctx_core.embed("photos", "pixels")
    if job == "embed_cold":
        shutil.rmtree("cache")
    if interface == "cli":
        command(line.format(n=size), limit=import_torch, slow=True)
    else:
        compare(lambda: call(size), slow=True)


@pytest.mark.parametrize("line", ["--help", "plugins", "cache", "doctor"])
def test_quick_command(command, line):
    command(line)


def test_eval_of_classic_warm(command, import_torch, tmp_path, monkeypatch):
    """Noise in Classic's layout: 231 problems, 8,316 episodes, three classifiers."""
    monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / ".cache"))
    rng = np.random.default_rng(0)
    for number in range(231 * 12):
        save_noise(tmp_path / f"p{number // 12:03}" / f"{number % 12}.png", rng)
    command(f"eval {tmp_path} --backbone pixels {CLASSIFIERS}", limit=import_torch)
