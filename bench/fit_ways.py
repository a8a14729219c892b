"""Chooses the constants of the N-way classifiers: `fit_ways.py FEATURES [CLASSIFIER...]`.

Each gets the same search on the same episodes, from the first half of the tuning sets' classes: one constant at a
time is multiplied or divided by a shrinking factor while the mean accuracy rises. It prints what to put in the source.
"""

import statistics
import sys
from pathlib import Path

import torch
from ways_data import SHOTS, TUNING, UNION, UNION_SHOTS, UNION_TUNING, half, load

from ctx_core import Protocol, Runtime, Ways
from ctx_core.classifiers import normalized
from ctx_core.evaluation import classify_episodes
from ctx_core.evaluation.class_names import class_names
from ctx_core.evaluation.test_set import TestSet
from ctx_core.resolve import load_classifiers

IMAGES = 4000  # in the episodes of one set and number of shots
FACTORS, LEAST_GAIN = (3.0, 1.7, 1.3), 0.02
SEARCHED = {
    "tip-adapter": "alpha alpha_growth beta beta_growth",
    "gda": "alpha alpha_growth ridge",
    "linear-probe": "c c_growth",
    "transclip": "likelihood_weight prior_weight prior_growth laplacian_weight support_weight support_growth",
    "auto": "names names_separation contrast guesses word_kernel radial noise noise_growth text_growth explained",
    "mixture": "scale margin",
}
SEARCHED["auto-transductive"] = SEARCHED["transclip"]
RUNTIME = Runtime.choose("cpu")


def tasks(folder, sets, shots, backbone, **shape):
    for name in sets:
        data = half(load(folder, *name), first=True)
        for count in shots:
            size = shape.get("union", len(data.layout.names)) * (count + 10)
            protocol = Protocol([count], episodes=max(3, IMAGES // size), **shape)
            episodes = TestSet(data, protocol, (), False).episodes("all", (count, count), 0, seed=1)
            yield data.features, episodes, class_names(episodes.names, protocol.prompts, backbone, RUNTIME)


def accuracy(classifier, tasks, named):
    """Over the tasks. With names it counts three times as much as without, where only a third of them are tried."""
    ready = normalized(classifier, "support")

    def mean(tasks, named):
        chosen = ((classify_episodes(ready, f, e, class_names=n if named else None), e) for f, e, n in tasks)
        return statistics.fmean(100 * (c == e.query_labels).double().mean().item() for c, e in chosen)

    return (3 * mean(tasks, True) + mean(tasks[::4] + tasks[-3:-2], False)) / 4 if named else mean(tasks, False)


def remembered(prior):
    """No searched constant changes it, and it is most of the work."""
    known = {}

    def recall(support, labels, query, ways):
        if (key := (support.sum().item(), query.sum().item(), ways.classes is None)) not in known:
            known[key] = prior(support, labels, query, ways)
        return known[key]

    return recall


def search(name, classifier, tasks):
    def use(values):
        if name == "auto":
            classifier.constants = classifier.constants._replace(**values)
        else:
            vars(classifier).update(values)
        return accuracy(classifier, tasks, named=name not in ("linear-probe", "mixture"))

    owner = classifier.constants if name == "auto" else classifier
    values = {key: getattr(owner, key) for key in SEARCHED[name].split()}
    start = best = use(values)
    for factor in FACTORS:
        for key in values:
            step = factor ** (1 / 4 if key.endswith(("growth", "separation")) else 1)
            for change in (step, 1 / step):
                before = best
                while (score := use(tried := values | {key: float(f"{values[key] * change:.2g}")})) > best + LEAST_GAIN:
                    best, values = score, tried
                if best > before:
                    break
    use(values)
    print(f"{name}: {start:.2f} to {best:.2f} with {values}", flush=True)


@torch.no_grad()
def temperature(auto, tasks):
    """The one with the least cross-entropy, with names and without. It changes no accuracy."""
    losses = torch.zeros(len(candidates := auto.constants.temperature * torch.logspace(-1.5, 0.5, 41)))
    for features, episodes, names in tasks:
        for ways in (Ways(episodes.ways), Ways(episodes.ways, names, episodes.classes)):
            logits = auto.multiclass(features[episodes.support], episodes.labels, features[episodes.query], ways)
            scaled = (logits.mT * auto.constants.temperature / each for each in candidates)
            losses += torch.stack([torch.nn.functional.cross_entropy(each, episodes.query_labels) for each in scaled])
    return candidates[losses.argmin()].item()


if __name__ == "__main__":
    folder, names = Path(sys.argv[1]), sys.argv[2:] or list(SEARCHED)
    classifiers, backbone = load_classifiers(names, RUNTIME)
    all_ways = list(tasks(folder, [(name,) for name in TUNING], SHOTS, backbone, ways="all"))
    for name, classifier in zip(names, classifiers, strict=True):
        unions = name == "mixture" and list(tasks(folder, UNION_TUNING, UNION_SHOTS, backbone, union=UNION))
        if name == "auto-transductive":
            classifier.prior = remembered(classifier.prior)
        search(name, classifier, unions or all_ways)
        if name == "auto":
            print(f"temperature {temperature(classifier, all_ways):.2g}")
