"""The N-way and union tables of docs/results.md: `measure_ways.py FEATURES names|words|unions`."""

import math
import sys
from collections import defaultdict
from pathlib import Path

import torch
from ways_data import HELD_OUT, SHOTS, TUNING, UNION, UNION_HELD_OUT, UNION_SHOTS, UNION_TUNING, half, load

import ctx_core
from ctx_core import Protocol
from ctx_core.classifiers.auto import Auto
from ctx_core.evaluation.scoring import percent

IMAGES, LEAST, MOST = 15_000, 15, 200  # in the episodes of one set and number of shots; and their number
INDUCTIVE = ["text", "prototype", "linear-probe", "tip-adapter", "gda"]


class Wordless(Auto):
    def words(self, device):
        return None


def shares(data, classifiers, norms=(), **protocol):
    """By classifier and norm, each episode's accuracy."""
    found = defaultdict(list)
    for each in ctx_core.evaluate(data, classifiers, norms, protocol=Protocol(**protocol), device="cpu").episodes():
        found[each.classifier + f"/{each.norm}" * bool(norms)].append(each.correct / each.queries)
    return {name: torch.tensor(values) for name, values in found.items()}


def gain(results, ours, peers):
    """The mean over sets, paired, over the peer that is best in that mean."""
    best = max(peers, key=lambda peer: sum(each[peer].mean() for each in results))
    gains = [percent(each[ours] - each[best]) for each in results]
    value, interval = sum(g.value for g in gains) / len(gains), math.hypot(*(g.ci95 for g in gains)) / len(gains)
    return f"{ours} - {best} {value:+.1f}±{interval:.1f}"


def show(results, groups, comparisons):
    for title, names in ({name: [name] for name in results} | groups).items():
        own = [results[name] for name in names]
        means = (f"{key} {100 * sum(each[key].mean() for each in own) / len(own):.1f}" for key in own[0])
        print(f"  {title}:", ", ".join(means), "|", ", ".join(gain(own, *each) for each in comparisons), flush=True)


def all_ways(folder, classifiers, comparisons, class_names):
    sets = {name: load(folder, name) for name in TUNING + HELD_OUT}
    for shots in SHOTS:
        print(f"{shots} shots")
        results = {}
        for name, data in sets.items():
            count = min(MOST, max(LEAST, IMAGES // (len(data.layout.names) * (shots + 10))))
            results[name] = shares(
                data, classifiers, shots=[shots], ways="all", episodes=count, class_names=class_names
            )
        show(results, {"tuning": TUNING, "held out": HELD_OUT, "all": list(sets)}, comparisons)


def unions(folder):
    """The sets that were tuned on give their other half."""
    sets = {name: half(load(folder, name, backbone), first=False) for name, backbone in UNION_TUNING}
    groups = {"other halves": list(sets), "held out": [name for name, _ in UNION_HELD_OUT]}
    sets |= {name: load(folder, name, backbone) for name, backbone in UNION_HELD_OUT}
    norms, classifiers = ["support", "l2", "none"], ["mixture", "prototype", "svm", "knn"]
    comparisons = [("mixture/support", [f"{peer}/{norm}" for norm in norms]) for peer in classifiers[1:]]
    for shots in UNION_SHOTS:
        print(f"{shots} shots a side")
        results = {n: shares(d, classifiers, norms, shots=[shots], union=UNION, episodes=500) for n, d in sets.items()}
        show(results, groups | {"all": list(sets)}, comparisons)


if __name__ == "__main__":
    folder, table = Path(sys.argv[1]), sys.argv[2]
    if table == "names":
        everything = [*INDUCTIVE, "transclip"]
        comparisons = [("auto", ["text"]), ("auto", INDUCTIVE), ("auto", everything), ("auto-transductive", everything)]
        all_ways(folder, [*everything, "auto", "auto-transductive"], comparisons, class_names=True)
    elif table == "words":
        peers = ["prototype", "linear-probe"]
        all_ways(folder, [*peers, Wordless(), "auto"], [("auto", ["Wordless"]), ("auto", peers)], class_names=False)
    else:
        unions(folder)
