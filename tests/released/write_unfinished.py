"""Wrote `unfinished`, when run by commit aac99c8 in an empty folder: python write_unfinished.py

Each run is stopped halfway. `NAME.safetensors` beside it is the model that the same run ends with.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import tiny
from answers import EXACT

import ctx_core
from ctx_core import Run
from ctx_core.registry import plugins

plugins().add("tiny", tiny)
labels = np.arange(144) % 6
np.savez(
    "features.npz",
    features=np.random.default_rng(0).normal(labels[:, None] / 4, 1, (144, 8)).astype("f4"),
    labels=labels,
)

brief = {"steps": 6, "batch_size": 2, "episodes": 10, "validations": 0, "checkpoint_seconds": 0, **EXACT}
small = {"plugin": "svm_mimic", "heads": 1, "head_width": 8, "depth": 1, **brief}
drawn = {"test_problems": 1, "workers": 0}
RUNS = {
    "frozen": {"data": "features.npz", **small},
    "joint": {"backbone": "tiny-untrained", **small, **drawn},
    "muon": {"backbone": "tiny-wide", "losses": "paper", **small, **drawn},
    "pmf": {"plugin": "pmf", "backbone": "tiny", **brief, **drawn, "learning_rate": 0.01},
}
save_checkpoint = Run.save_checkpoint


def stop_halfway(run, tensors, info):
    save_checkpoint(run, tensors, info)
    if info["step"] == 3:
        raise KeyboardInterrupt


for name, arguments in RUNS.items():
    ctx_core.train(out="whole", **arguments)
    shutil.copy("whole/model.safetensors", f"{name}.safetensors")
    shutil.rmtree("whole")
    with mock.patch.object(Run, "save_checkpoint", stop_halfway), suppress(KeyboardInterrupt):
        ctx_core.train(out=name, **arguments)
    shutil.rmtree(f"{name}/logs")
    Path(name, ".lock").unlink(missing_ok=True)
    recipe = Path(name, "run.json")
    recipe.write_text(recipe.read_text().replace(f"{Path.cwd()}/", ""))  # so that it finds its data in any folder
