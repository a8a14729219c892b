"""Zero-shot learning on classes that nothing was tuned on: python bench/measure_birds.py BIRDS

BIRDS holds images/, attributes.csv, hierarchy.csv and unseen.txt. The intervals are over the unseen classes.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import ctx_core

BIRDS = Path(sys.argv[1])
FILES = {"attributes": BIRDS / "attributes.csv", "hierarchy": BIRDS / "hierarchy.csv", "unseen": BIRDS / "unseen.txt"}
POOL, NO_RULE = {"transductive": True}, {"hypernym_weight": 0, "attribute_weight": 0}
GROUPS = {  # the first of each is compared with the others, which see the same images
    "inductive": {"csnl": ("csnl", {}), "vse": ("vse", {}), "eszsl": ("eszsl", {})},
    "transductive": {"csnl": ("csnl", POOL), "no rule": ("csnl", POOL | NO_RULE), "qfsl": ("qfsl", {})},
}


def run(plugin, changes):
    settings = {"backbone": "dinov2-s", "attribute_vectors": True, **FILES, **changes}
    with tempfile.TemporaryDirectory() as out:
        return ctx_core.train(plugin, BIRDS / "images", out=out, **settings).summary


def estimate(values):
    return f"{statistics.mean(values):.1f} ± {1.96 * statistics.stdev(values) / len(values) ** 0.5:.1f}"


for group, rows in GROUPS.items():
    by_class = {}
    for name, row in rows.items():
        summary = run(*row)
        own = by_class[name] = [each["zsl"] for each in summary["classes"] if each["kind"] == "unseen"]
        lead = estimate([ours - theirs for ours, theirs in zip(by_class["csnl"], own, strict=True)])
        print(
            f"{group} {name}: zsl {estimate(own)} | harmonic {summary['harmonic']:.1f} | csnl's lead {lead}", flush=True
        )
