"""The CIFAR-100 table of docs/results.md: python bench/zero_shot_accuracy.py DATA [ROW...]

DATA holds word-vectors.txt and cifar100/ with images/, hierarchy.csv, attributes.csv and unseen-{0..4}.txt.
Every class is unseen in one fold, so the intervals are over the 100 classes.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import ctx_core

DATA = Path(sys.argv[1])
CIFAR = DATA / "cifar100"
METRICS = ("zsl", "seen", "unseen", "harmonic", "ausuc")
POOL, CLIP = {"transductive": True}, {"backbone": "clip-rn50", "vectors": None}
ROWS = {
    "eszsl": ("eszsl", {}),
    "vse": ("vse", {}),
    "csnl": ("csnl", {}),
    "qfsl": ("qfsl", {}),
    "transductive": ("csnl", POOL),
    "mixed pool": ("csnl", POOL | {"pool": "mixed"}),
    "prior only": ("csnl", {"steps": 0}),
    "loss only": ("csnl", {"rule_prior": False}),
    "attributes": ("csnl", {"attributes": CIFAR / "attributes.csv"}),
    "transductive, no rule": ("csnl", POOL | {"hypernym_weight": 0}),
    "transductive, no clustering": ("csnl", POOL | {"cluster": False}),
    "clip": ("csnl", CLIP),
    "clip, transductive": ("csnl", CLIP | POOL),
}


def run(plugin, changes, fold):
    files = {"vectors": DATA / "word-vectors.txt", "hierarchy": CIFAR / "hierarchy.csv"}
    settings = {"backbone": "dinov2-s", "unseen": CIFAR / f"unseen-{fold}.txt", **files, **changes}
    with tempfile.TemporaryDirectory() as out:
        return ctx_core.train(plugin, CIFAR / "images", out=out, **settings).summary


def means(folds):
    return "  ".join(f"{name} {statistics.mean(fold[name] for fold in folds):.1f}" for name in METRICS)


def ci95(values):
    return 1.96 * statistics.stdev(values) / len(values) ** 0.5


by_class = {}
for row in sys.argv[2:] or ROWS:
    folds = [run(*ROWS[row], fold) for fold in range(5)]
    own = by_class[row] = [each["zsl"] for fold in folds for each in fold["classes"] if each["kind"] == "unseen"]
    print(f"{row}: {means(folds)}  (zsl +- {ci95(own):.1f})")
    for baseline in by_class.keys() & {"eszsl", "vse", "qfsl", "csnl"} - {row}:
        gains = [ours - theirs for ours, theirs in zip(own, by_class[baseline], strict=True)]
        print(f"    zsl against {baseline}: {statistics.mean(gains):+.1f} +- {ci95(gains):.1f}")
    if "backbone_alone" in folds[0]:
        print(f"    the backbone alone: {means([fold['backbone_alone'] for fold in folds])}")
    if folds[0]["pool"] == "mixed":
        print(f"    estimated unseen share: {statistics.mean(fold['unseen_share'] for fold in folds):.3f}")
    sys.stdout.flush()
