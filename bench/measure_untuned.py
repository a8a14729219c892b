"""`auto` beside peers that get the same information: python bench/measure_untuned.py BACKBONE CLASS_FOLDERS...

The strongest peer of each kind is chosen on the test episodes of each dataset, which favours it.
"""

import itertools
import sys

import torch
from torch.nn import functional as F

import ctx_core
from ctx_core.classifiers import normalized
from ctx_core.classifiers.auto import Auto
from ctx_core.episodes import ClassSampler
from ctx_core.episodes.classes import distinct_images
from ctx_core.evaluation import score_episodes
from ctx_core.registry import plugins

EPISODES = 1000


def correct(classifier, features, episodes):
    """[E] in percent."""
    return 100 * ((score_episodes(classifier, features, episodes) > 0) == (episodes.query_labels == 1)).double().mean(1)


def best_words(count):
    """Prototypes on the `count` words that the positives show most above the negatives."""

    def classify(support, labels, query):
        means = F.normalize(torch.stack([labels == 1, labels == 0], 1).float(), p=1, dim=2) @ support
        gap, words = (means[:, 0] - means[:, 1]).topk(count)
        direction = torch.zeros_like(means[:, 0]).scatter(1, words, gap)
        return ((query - means.mean(1, keepdim=True)) @ direction[..., None])[..., 0]

    return classify


def baselines(features, episodes, prefix=""):
    return {
        f"{prefix}{name}/{norm}": correct(
            normalized(plugins().create("classifier", name, None), norm), features, episodes
        )
        for name, norm in itertools.product(("knn", "prototype", "svm"), ("none", "l2", "support"))
    }


def measure(path, backbone):
    """For `auto` without and with words: its accuracies [E], and its strongest peer's name and accuracies."""
    data = ctx_core.embed(path, backbone)
    episodes = ClassSampler(distinct_images(data)[0]).episodes(EPISODES, (6, 6), torch.Generator().manual_seed(0))

    def against(auto, peers):
        best = max(peers, key=lambda name: peers[name].mean())
        return correct(auto, data.features, episodes), best, peers[best]

    peers = baselines(data.features, episodes)
    rows = {"without words": against(Auto(), peers)}
    if words := (auto := Auto(backbone)).words(torch.device("cpu")):
        unit = F.normalize(data.features, dim=1)
        readings = unit @ words.directions.T
        peers |= baselines(readings, episodes, "words: ")
        peers |= baselines(torch.cat([unit, readings], 1), episodes, "features and words: ")
        peers |= {f"best {n} words": correct(best_words(n), readings, episodes) for n in (1, 10, 100)}
        rows["with words"] = against(auto, peers)
    return rows


def show(title, ours, name, theirs):
    def estimate(values):
        return f"{values.mean():.1f} ± {1.96 * values.std() / len(values) ** 0.5:.1f}"

    print(f"{title}: auto {estimate(ours)} | {name} {estimate(theirs)} | gain {estimate(ours - theirs)}", flush=True)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    backbone, measured = ctx_core.load_backbone(sys.argv[1]), []
    for path in sys.argv[2:]:
        measured.append(measure(path, backbone))
        for kind, row in measured[-1].items():
            show(f"{path} {kind}", *row)
    for kind in measured[0]:
        ours, _, theirs = zip(*(rows[kind] for rows in measured), strict=True)
        show(f"all {kind}", torch.cat(ours), "the strongest on each", torch.cat(theirs))
