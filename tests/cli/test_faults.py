"""Real processes that are killed, run out of space, race each other, or work together under torchrun."""

import json
import os
import signal
import subprocess
import sys

import pytest
import torch

import ctx_core
from ctx_core import Run
from ctx_core.storage.store import FeatureStore

pytestmark = pytest.mark.usefixtures("empty_cache")
SETTINGS = {
    "backbone": "pixels",
    "steps": 8,
    "batch_size": 5,
    "episodes": 20,
    "validations": 1,
    "checkpoint_seconds": 0,
}
SETTINGS |= {"device": "cpu", "precision": "fp32"}
FLAGS = [part for name, value in SETTINGS.items() for part in (f"--{name.replace('_', '-')}", str(value))]

SIGNAL_WHILE_ENCODING = """
import itertools, os, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits an ignored SIGINT
from ctx_backbones.pixels import Pixels
from ctx_core.features import cache
cache.SAVE_EVERY_S, Pixels.batch_size = 0, 4
calls, preprocess = itertools.count(), Pixels.preprocess
def fatal(self, image):
    if next(calls) == 100:
        time.sleep(0.5)
        os.kill(os.getpid(), {signal})
    return preprocess(self, image)
Pixels.preprocess = fatal
"""
KILL_WHILE_CHECKPOINTING = """
import os, pathlib
replace, checkpoints = pathlib.Path.replace, []
def fatal(self, target):
    checkpoints.extend([target] * (target.name == "checkpoint.safetensors"))
    if len(checkpoints) == 4:
        os.truncate(self, 1000)
        os.kill(os.getpid(), 9)
    return replace(self, target)
pathlib.Path.replace = fatal
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"
A_MACHINE_EACH = """
import os
os.makedirs(home := os.path.abspath("machine-" + os.environ["RANK"]), exist_ok=True)
os.environ["CTX_CACHE_DIR"] = home + "/cache"
os.chdir(home)
"""


@pytest.fixture
def start(tmp_path):
    def start(*args, prelude="", ranks=1):
        script = tmp_path / f"main-{abs(hash(prelude))}.py"
        if not script.exists():
            script.write_text(f"{prelude}\nfrom ctx_cli.main import main\nmain()\n")
        launcher = [
            "-m",
            "torch.distributed.run",
            "--nproc-per-node",
            ranks,
            "--local-addr",
            "127.0.0.1",
            "--standalone",
        ]
        command = [sys.executable, *launcher * (ranks > 1), script, *args]
        environment = os.environ | {
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(list(map(str, command)), cwd=tmp_path, env=environment, **pipes)

    return start


def finish(process):
    out, err = process.communicate(timeout=300)
    return process.returncode, out, err


@pytest.fixture(scope="module")
def uninterrupted(photos, tmp_path_factory):
    report = ctx_core.train("svm_mimic", photos, out=(out := tmp_path_factory.mktemp("whole")), **SETTINGS)
    return Run.open(out).read_model()[0], report.summary["rows"]


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_embedding_keeps_what_it_finished(start, photos, sent, status):
    prelude = SIGNAL_WHILE_ENCODING.format(signal=int(sent))
    code, _, err = finish(start("embed", photos, "--backbone", "pixels", "--device", "cpu", prelude=prelude))
    assert code == status and "Traceback" not in err
    assert 0 < ctx_core.embed(photos, "pixels", device="cpu").encoded <= 44


def test_a_kill_during_a_checkpoint_leaves_the_one_before(start, photos, tmp_path, uninterrupted):
    process = start("train", "--plugin", "svm_mimic", photos, *FLAGS, "--out", "run", prelude=KILL_WHILE_CHECKPOINTING)
    assert finish(process)[0] == -9 and Run.open(tmp_path / "run").read_checkpoint()[1]["step"] == 3
    ctx_core.train(out=tmp_path / "run", resume=True, device="cpu", precision="fp32")
    torch.testing.assert_close(Run.open(tmp_path / "run").read_model()[0], uninterrupted[0], atol=1e-5, rtol=0)
    assert not list((tmp_path / "run").glob(".*.partial"))


def test_a_full_disk_gets_one_message_and_damages_nothing(start, photos, tmp_path):
    before = ctx_core.embed(photos, "pixels", out=tmp_path / "f.safetensors", precision="bf16")
    flags = ["--backbone", "pixels", "--precision", "fp32", "--out", "f.safetensors"]
    code, _, err = finish(start("embed", photos, *flags, prelude=FULL_DISK))
    assert code == 2 and "not kept" in err and "Cannot write f.safetensors" in err and "Traceback" not in err
    assert torch.equal(ctx_core.read_dataset(tmp_path / "f.safetensors").features, before.features)
    assert ctx_core.embed(photos, "pixels", precision="bf16").encoded == 0 and not list(tmp_path.glob(".*.partial"))


def test_two_processes_share_one_store(start, photos):
    prelude = "from ctx_core.features import cache; cache.SAVE_EVERY_S = 0"
    both = [start("embed", photos, "--backbone", "pixels", "--json", prelude=prelude) for _ in range(2)]
    for code, out, err in map(finish, both):
        complaints = [line for line in err.splitlines() if not line.startswith("Classes found")]
        assert (code, complaints, json.loads(out)["images"]) == (0, [], 144)
    with FeatureStore() as store:
        assert [count for _, count in store.contents()] == [144]


def test_two_machines_match_one_process_even_after_a_kill(start, photos, tmp_path, uninterrupted, monkeypatch):
    command = ["train", "--plugin", "svm_mimic", photos, *FLAGS, "--out", "run", "--resume", "--json"]
    assert finish(start(*command, prelude=A_MACHINE_EACH + KILL_WHILE_CHECKPOINTING, ranks=2))[0] != 0
    assert Run.open(tmp_path / "machine-0" / "run").read_checkpoint()[1]["step"] == 3
    code, out, err = finish(start(*command, prelude=A_MACHINE_EACH, ranks=2))
    assert code == 0, err

    weights, rows = uninterrupted
    torch.testing.assert_close(Run.open(tmp_path / "machine-0" / "run").read_model()[0], weights, atol=1e-4, rtol=0)
    assert [row["accuracy"] for row in json.loads(out)["rows"]] == pytest.approx([row["accuracy"] for row in rows])
    assert os.listdir(tmp_path / "machine-1") == ["cache"]
    for rank in (0, 1):
        monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / f"machine-{rank}" / "cache"))
        with FeatureStore() as store:
            assert dict(store.contents())["pixels (fp32)"] == 72


def test_ranks_share_a_search_and_agree_with_one_process(start, photos, tmp_path, empty_cache):
    prelude = """
import os
from ctx_core.concepts import batches, searching
batches.BATCH, batches.SAMPLE, score = 20, 40, searching.ConceptSearch.__call__
def counted(self, features, digests):
    print(len(digests), file=open(f"scored-{os.environ.get('RANK')}", "a"))
    return score(self, features, digests)
searching.ConceptSearch.__call__ = counted
"""
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    search = "find", photos, "broken.png", "--pos", photos / "dots" / "00.png", "--backbone", "pixels", "--json"
    code, shared, err = finish(start(*search, "--link-to", "found", "--out", "dots.ctx", prelude=prelude, ranks=2))
    assert code == 0 and err.count("Wrote dots.ctx") == err.count("Linked") == 1, err
    assert shared == finish(start(*search, prelude=prelude))[1]
    scored = [sum(map(int, (tmp_path / f"scored-{rank}").read_text().split())) for rank in (0, 1, None)]
    assert scored == [80, 64, 144]
