"""The zero-shot tables of docs/results.md: python bench/zero_shot_accuracy.py DATA [TABLE...]

DATA holds word-vectors.txt, cifar100/ and birds/. Each has images/, hierarchy.csv, attributes.csv and its lists of
unseen classes. A gain is over the table's first row, paired over the unseen classes of all folds.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import ctx_core

DATA = Path(sys.argv[1])
CIFAR, BIRDS = DATA / "cifar100", DATA / "birds"
WORDS = {"vectors": DATA / "word-vectors.txt"}
NAMES = {"attributes": BIRDS / "attributes.csv", "text_encoder": "siglip2-b16"}
TRAITS = {"attributes": BIRDS / "attributes.csv", "attribute_vectors": True}
POOL, NO_RULE = {"transductive": True}, {"hypernym_weight": 0, "attribute_weight": 0}
ATTRIBUTES, NO_MARGIN = {"attributes": CIFAR / "attributes.csv"}, {"margin_start": 0, "margin_stop": 0}
INDUCTIVE = {"no rule": NO_RULE, "csnl": {}, "eszsl": {"plugin": "eszsl"}}
TRANSDUCTIVE = {"no rule": NO_RULE, "csnl": {}, "no rule, named singly": NO_RULE | {"joint_naming": False}}


def paper(learning_rate, hypernym=0, attribute=0):
    """Rates and weights were chosen on validation folds of the seen classes: on CIFAR-100, those of fold 0."""
    weights = {"hypernym_weight": hypernym, "attribute_weight": attribute}
    return {"preset": "paper", "learning_rate": learning_rate, **weights}


FEW_IMAGES = {"steps": 150, "batch_size": 64}
TABLES = {  # the data, what all rows share, and the rows
    "cifar": (CIFAR, WORDS, INDUCTIVE | {"attributes too": ATTRIBUTES}),
    "cifar-pool": (CIFAR, WORDS | POOL, TRANSDUCTIVE),
    "cifar-mixed": (CIFAR, WORDS | POOL | {"pool": "mixed"}, {"csnl": {}}),
    "birds-names": (BIRDS, NAMES, INDUCTIVE),
    "birds-names-pool": (BIRDS, NAMES | POOL, TRANSDUCTIVE),
    "birds-attributes": (BIRDS, TRAITS, INDUCTIVE),
    "birds-attributes-pool": (BIRDS, TRAITS | POOL, TRANSDUCTIVE),
    "paper-cifar": (
        CIFAR,
        WORDS,
        {
            "no rule": paper(3e-4),
            "rule": paper(3e-3, hypernym=1),
            "no margin": paper(3e-3, hypernym=1) | NO_MARGIN,
            "no margin, weight tuned again": paper(3e-3, hypernym=0.2) | NO_MARGIN,
            "no rule, softmax over seen": paper(1e-3) | {"softmax": "seen"},
        },
    ),
    "paper-cifar-pool": (
        CIFAR,
        WORDS | POOL | {"bias_weight": 0.2, "pool_rule_weight": 0.1},
        {"no rule": paper(1e-2), "rule": paper(3e-3, hypernym=1), "no margin": paper(3e-3, hypernym=1) | NO_MARGIN},
    ),
    "paper-birds": (
        BIRDS,
        NAMES | FEW_IMAGES,
        {
            "no rule": paper(3e-3),
            "rule": paper(3e-3, attribute=0.003),
            "no margin": paper(3e-3, attribute=0.003) | NO_MARGIN,
            "no rule, softmax over seen": paper(1e-3) | {"softmax": "seen"},
        },
    ),
    "paper-birds-pool": (
        BIRDS,
        NAMES | FEW_IMAGES | POOL | {"bias_weight": 0.05, "pool_rule_weight": 0.1},
        {
            "no rule": paper(3e-3),
            "rule": paper(3e-3, attribute=0.003),
            "no margin": paper(3e-3, attribute=0.003) | NO_MARGIN,
        },
    ),
}


def run(folder, unseen, plugin="csnl", **settings):
    files = {"unseen": unseen, "hierarchy": folder / "hierarchy.csv"}
    with tempfile.TemporaryDirectory() as out:
        return ctx_core.train(plugin, folder / "images", backbone="dinov2-s", out=out, **files, **settings).summary


def by_class(folds):
    return [each["zsl"] for fold in folds for each in fold["classes"] if each["kind"] == "unseen"]


def estimate(values):
    return f"{statistics.mean(values):.1f}±{1.96 * statistics.stdev(values) / len(values) ** 0.5:.1f}"


def gain(folds, reference):
    return estimate([ours - theirs for ours, theirs in zip(by_class(folds), by_class(reference), strict=True)])


for table in sys.argv[2:] or TABLES:
    (folder, shared, rows), first = TABLES[table], None
    for row, changes in rows.items():
        folds = [run(folder, unseen, **shared, **changes) for unseen in sorted(folder.glob("unseen*.txt"))]
        first = first or folds
        cells = [f"zsl {estimate(by_class(folds))}", f"gain {gain(folds, first)}"]
        cells += [f"on fold 0 {gain(folds[:1], first[:1])}"] * (len(folds) > 1)
        for way in ("uncalibrated", "calibrated"):
            cells.append(f"{way} harmonic {statistics.mean(fold[way]['harmonic'] for fold in folds):.1f}")
        print(f"{table}, {row}: {' | '.join(cells)}", flush=True)
