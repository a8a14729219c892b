"""Wrote `format-1`, when run by commit aac99c8 in an empty folder: python write_format_1.py PHOTOS

PHOTOS is the `photos` fixture of the tests.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import tiny
from answers import EXACT, answers, stored_things

import ctx_core
from ctx_core import storage
from ctx_core.registry import plugins

plugins().add("tiny", tiny)
photos = Path(sys.argv[1])
Path("pictures").mkdir()
for folder in photos.iterdir():
    shutil.copy(folder / "23.png", f"pictures/{folder.name}.png")

brief = {"steps": 5, "episodes": 10, **EXACT}
small = {"heads": 1, "head_width": 8, "depth": 1, **brief}
ctx_core.train("svm_mimic", photos, backbone="tiny", out="svm-mimic", **small)
ctx_core.train("prototype_mimic", photos, backbone="tiny", out="prototype-mimic", anchored=False, **small)
ctx_core.train("set_to_set", photos, backbone="tiny", out="set-to-set", **small)
ctx_core.train("svm_mimic", backbone="tiny-untrained", out="joint", test_problems=2, **small)
ctx_core.train("contrastive", photos, backbone="tiny-untrained", out="contrastive", **brief)
ctx_core.train("pmf", photos, backbone="tiny", out="pmf", **brief)
ctx_core.train("eszsl", backbone="tiny", out="eszsl", **EXACT)
ctx_core.train("csnl", backbone="tiny", out="csnl", steps=5, transductive=True, **EXACT)

rings, dots, crosses = (sorted((photos / name).iterdir())[:4] for name in ("rings", "dots", "crosses"))
ctx_core.learn(rings, dots, backbone="pixels", out="auto.ctx", **EXACT)
ctx_core.learn(rings, dots, backbone="tiny-text", hints="a hoop", out="words.ctx", **EXACT)
ctx_core.learn(rings, dots, backbone="tiny", classifier="svm", out="svm.ctx", **EXACT)
ctx_core.learn(rings, dots, classifier="svm-mimic", out="mimic.ctx", **EXACT)
ctx_core.learn(rings, dots, backbone="contrastive", out="encoder.ctx", **EXACT)
ctx_core.learn(classes={"ring": rings, "dot": dots, "cross": crosses}, backbone="tiny", out="classes.ctx", **EXACT)
ctx_core.embed(photos, "tiny", out="features.safetensors", **EXACT)

for path in Path().glob("*.ctx"):  # so that they find their runs wherever the folder is
    tensors, info = storage.read_tensors(path, "concept")
    storage.write_tensors(path, "concept", tensors, json.loads(json.dumps(info).replace(os.getcwd() + "/", "")))
for logs in Path().glob("*/logs"):
    shutil.rmtree(logs)
Path("answers.json").write_text(json.dumps({name: answers(name) for name in stored_things()}))
