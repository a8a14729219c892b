"""Prints figures of docs/results.md: `python bench/measure_auto.py TABLE [DATASET:BACKBONE]...`.

TABLE is accuracy, shots, problems, names, verdicts, unfamiliar or without-class-names.
"""

import functools
import random
import re
import sys

import torch
from auto_data import DATA, Source, load
from torch import Tensor

import ctx_core
from ctx_core.classifiers import normalized
from ctx_core.classifiers.auto import Auto
from ctx_core.classifiers.auto.words import Words
from ctx_core.concepts.calibration import fit_platt_scaling
from ctx_core.concepts.familiarity import distance_to_nearest, ood_threshold
from ctx_core.episodes import Episodes, problem_episodes
from ctx_core.evaluation.scoring import accuracy, per_problem, score_episodes
from ctx_core.registry import plugins

EPISODES, TRIALS, CPU = 2000, 200, torch.device("cpu")
# A name fits if it holds the class's own name as whole words, or one of these. The list is model-written.
ALSO_FITS = {
    "cycling": "bicycle|mountain bik(e|ing)",
    "dancing": "breakdancing",
    "drinking": "drink",
    "fighting": "punching|kicking|(kick)?boxing|wrestling|karate|judo",
    "laughing": "smiling|grinning",
    "listening_to_music": "headphones|earphones",
    "sleeping": "napping",
    "texting": "(using|looking at) a phone|smartphone|mobile phone",
    "using_laptop": "laptop|using a computer|typing",
    "aquarium_fish": "goldfish|tropical fish|angelfish|clownfish|aquarium",
    "boy": "child",
    "girl": "child",
    "man": "adult",
    "woman": "adult",
    "cattle": "cow|bull|ox|calf",
    "cloud": "cloudy sky",
    "couch": "sofa",
    "crocodile": "alligator",
    "flatfish": "flounder",
    "lobster": "crayfish",
    "mouse": "rodent",
    "plain": "field|grassland|savanna",
    "possum": "opossum",
    "rabbit": "hare",
    "ray": "stingray",
    "road": "highway",
    "sea": "ocean",
    "streetcar": "tram",
    "sweet_pepper": "bell pepper",
    "turtle": "tortoise",
}


def fits(name: str, class_name: str) -> bool:
    own = class_name.replace("_", " ")
    return bool(re.search(rf"\b({own}|{ALSO_FITS.get(class_name, own)})\b", name))


@functools.cache
def auto_for(backbone: str) -> Auto:
    return Auto(ctx_core.load_backbone(backbone))


def draw(source: Source, part: str, shots: tuple[int, int] = (6, 6)) -> Episodes:
    return source.sampler(part).episodes(min(EPISODES, 30_000 // sum(shots)), shots, torch.Generator().manual_seed(0))


def compare(title: str, auto: Auto, features: Tensor, episodes: Episodes) -> None:
    """The paper's best is the best of its three classifiers, raw or standardized, on these very episodes."""
    papers = {
        f"{name}/{norm}": score_episodes(
            normalized(plugins().create("classifier", name, None), norm), features, episodes
        )
        for name in ("knn", "prototype", "svm")
        for norm in ("none", "support")
    }
    best = max(papers, key=lambda name: accuracy(papers[name], episodes).value)
    logits, svm, truth = score_episodes(auto, features, episodes), papers["svm/support"], episodes.query_labels == 1
    gain = per_problem(((logits > 0) == truth).double() - ((papers[best] > 0) == truth).double(), episodes)
    calibrated = fit_platt_scaling(svm.flatten(), truth.flatten())(
        svm
    )  # on the test queries themselves, which favours it
    print(
        title,
        f"svm {accuracy(svm, episodes).value:.1f}",
        f"{best} {accuracy(papers[best], episodes).value:.1f}",
        "auto {:.1f} ± {:.1f}".format(*accuracy(logits, episodes)),
        f"gain {100 * gain.mean():+.1f} ± {196 * gain.std() / len(gain) ** 0.5:.1f}",
        f"ECE {calibration_error(logits, truth):.3f}",
        f"Brier {brier(logits, truth):.3f} against {brier(calibrated, truth):.3f}",
        sep=" | ",
        flush=True,
    )


def calibration_error(logits: Tensor, truth: Tensor) -> float:
    """The mean gap between probability and frequency, over ten bins of equal width."""
    p = logits.sigmoid().flatten()
    return float((10 * p).long().clamp(max=9).bincount(p - truth.flatten().float()).abs().sum() / len(p))


def brier(logits: Tensor, truth: Tensor) -> float:
    return float((logits.sigmoid() - truth.float()).square().mean())


def accuracies(source: Source) -> None:
    cases = [("all", (6, 6)), ("rest", (6, 6)), *[("all", (2, 12))] * (source.name == "actions")]
    for part, shots in cases:
        title = f"{source.name} {source.backbone} {part} {shots}"
        compare(title, auto_for(source.backbone), source.features, draw(source, part, shots))


def by_shots(source: Source) -> None:
    for shots in ((1, 1), (12, 2), (24, 24), (150, 1000)):
        compare(
            f"{source.name} {source.backbone} {shots}",
            auto_for(source.backbone),
            source.features,
            draw(source, "all", shots),
        )


def unfamiliar(source: Source) -> None:
    """With 8 + 8 examples: how often new actions are flagged, and how often CIFAR's images are."""
    episodes, foreign = draw(source, "all", (8, 8)), load("cifar", source.backbone).features[::20]
    shares = []
    for support, query in zip(
        source.features[episodes.support[:TRIALS]], source.features[episodes.query[:TRIALS]], strict=True
    ):
        reach = ood_threshold(support, torch.arange(len(support)))
        shares.append([(distance_to_nearest(images, support) > reach).float().mean() for images in (query, foreign)])
    print(source.backbone, "unfamiliar: same kind {:.1%}, CIFAR {:.1%}".format(*torch.tensor(shares).mean(0)))


def problems(name: str, backbone: str) -> None:
    embedded = ctx_core.embed(DATA / name, backbone)
    [split] = embedded.layout.with_role("test").values()
    compare(f"{name} {backbone}", auto_for(backbone), embedded.features, problem_episodes(split, every_query=True))


def without_class_names(source: Source) -> None:
    """With every word removed that would fit any class of the dataset."""
    auto = Auto(ctx_core.load_backbone(source.backbone))
    words = auto.words(CPU)
    kept = [i for i, name in enumerate(words.names) if not any(fits(name, each) for each in source.members)]
    fewer = Words([words.names[i] for i in kept], words.directions[kept], words.log_prior[kept], words.space)
    auto.words = lambda _: fewer
    title = f"{source.name} {source.backbone} without {len(words.names) - len(kept)} words"
    compare(title, auto, source.features, draw(source, "all"))


def names(source: Source) -> None:
    for part in ("all", "rest"):
        episodes, auto = draw(source, part), auto_for(source.backbone)
        pairs = zip(episodes.support, episodes.labels, strict=True)
        found = [auto.names(source.features[rows], labels[None])[0][:3] for rows, labels in pairs]
        right = [any(fits(name, own) for name in top) for top, own in zip(found, episodes.names, strict=True)]
        print(source.name, source.backbone, part, f"fitting name in the top three {sum(right) / len(right):.1%}")


def review(source: Source, rows: list[int]) -> tuple[bool, list[int]]:
    """What `learn` says of these examples, the first half of them positive: whether reliable, and the suspects."""
    features, half = source.features[rows], len(rows) // 2
    concept = ctx_core.learn(features[:half], features[half:], classifier=auto_for(source.backbone))
    places = (suspect.path.partition("#") for suspect in concept.review.suspects)
    return concept.reliable, [int(number) + half * (side == "neg") for side, _, number in places]


def verdicts(source: Source) -> None:
    rng, classes, outcomes = random.Random(0), list(source.members), []
    for trial in range(TRIALS):
        own = source.members[classes[trial % len(classes)]]
        others = [row for rows in source.members.values() if rows is not own for row in rows]
        real, accused = review(source, rng.sample(own, 8) + rng.sample(others, 8))
        wrong = rng.sample(others, 13)
        caught = 0 in review(source, wrong[:1] + rng.sample(own, 11) + wrong[1:])[1]
        chance = review(source, rng.sample(own, 2 * (4, 6, 8, 12)[trial // len(classes) % 4]))[0]
        outcomes.append((real, chance, len(accused) / 16, caught))
    shares = torch.tensor(outcomes).mean(0).tolist()
    message = (
        "reliable: real 8 + 8 {:.1%}, halves of one class {:.1%}; accused wrongly {:.1%}; wrong label found {:.1%}"
    )
    print(source.name, source.backbone, message.format(*shares), flush=True)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    tables = {"accuracy": accuracies, "names": names, "verdicts": verdicts, "without-class-names": without_class_names}
    tables |= {"shots": by_shots, "unfamiliar": unfamiliar}
    for dataset, backbone in (case.split(":") for case in sys.argv[2:]):
        problems(dataset, backbone) if sys.argv[1] == "problems" else tables[sys.argv[1]](load(dataset, backbone))
