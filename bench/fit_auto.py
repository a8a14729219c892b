"""Makes the constants of `auto`, from the tuning classes alone: `python bench/fit_auto.py STEP`.

words    rewrites the vocabulary's text features for the default backbone
kernels  prints the constants of process.py and words.py after gradient descent; they are copied there, rounded
gate     rewrites gate.json
"""

import json
import math
import random
import sys
from collections.abc import Iterator

import torch
from auto_data import Source, load
from torch import Tensor
from torch.nn import functional as F

from ctx_core import Runtime, load_backbone, storage
from ctx_core.backbones import DEFAULT_BACKBONE
from ctx_core.classifiers.auto import Auto, gate, process, vocabulary, words
from ctx_core.classifiers.auto.process import fit_process
from ctx_core.classifiers.auto.sides import Sides
from ctx_core.episodes import side_labels

SOURCES = [
    ("actions", "clip-rn50"),
    ("actions", "clip-vit-b32"),
    ("actions", "siglip2-b16"),
    ("actions", "dinov2-s"),
    ("cifar", "clip-rn50"),
    ("cifar", "dinov2-s"),
    ("cifar", "pixels"),
]
CLOUDS = [(4, 3.0), (16, 2.0), (16, 6.0), (64, 3.0), (64, 10.0), (512, 5.0), (512, 15.0)]  # width and gap
# Positives, negatives and episodes from each source.
SHOTS = [(1, 1, 200), (1, 6, 150), (6, 1, 100), (2, 2, 200), (3, 3, 200), (2, 12, 400), (12, 2, 150), (4, 8, 200)]
SHOTS += [(6, 6, 900), (10, 10, 200), (1, 30, 40), (5, 40, 60), (30, 6, 50), (24, 24, 60), (20, 100, 15), (64, 64, 20)]
KINDS = {"siblings": 10, "anything": 3, "pair": 2, "swapped": 1, "unions": 2, "noisy": 2, "chance": 1}
QUERIES, HIDDEN, STEPS, BATCH, DECAY = 8, 16, 4000, 1024, 2e-5
# How far to believe text is learned from photos only: CIFAR's 32 pixels would understate it.
KERNEL_SOURCES = [*SOURCES[:3], ("cifar", "dinov2-s")]
KERNEL_STEPS, KERNEL_SHOTS = 200, [(6, 6)] * 5 + [(2, 12), (2, 12), (3, 3), (12, 4), (24, 24)]
KERNEL_CONSTANTS = [(process, name) for name in ("SHRINKAGE", "LINEAR", "RADIAL", "TEXT", "WORD_VARIANCE", "BALANCE")]
KERNEL_CONSTANTS += [(words, name) for name in ("VARIANCE_PRIOR", "CONTRAST", "PRESENCE")]


def clouds(width: int, gap: float, seed: int) -> Source:
    """Gaussian classes, which show the gate narrower and better separated features than any of the images have."""
    generator, classes, size = torch.Generator().manual_seed(seed), 20, 120
    noise, means = (torch.randn(classes, count, width, generator=generator) for count in (size, 1))
    features = noise + gap * 2 * torch.rand(classes, 1, 1, generator=generator) * means / width**0.5
    members = {str(c): list(range(c * size, (c + 1) * size)) for c in range(classes)}
    return Source(
        "clouds", "pixels", features.flatten(0, 1), members, {c: str(int(c) // 5) for c in members}, [*members]
    )


def draw(source: Source, shots: tuple[int, int], rng: random.Random) -> tuple[list[int], list[int]]:
    """Rows of the supports and of the queries, positives first, for a concept of a random kind."""
    kind, first = rng.choices(list(KINDS), list(KINDS.values()))[0], rng.choice(source.tuning)
    others = [
        c for c in source.tuning if c != first and (kind == "anything" or source.parents[c] == source.parents[first])
    ]
    rng.shuffle(others)
    classes = {"pair": ([first], others[:1]), "swapped": (others, [first]), "unions": ([first, others[0]], others[1:])}
    pools = [[row for name in names for row in source.members[name]] for names in classes.get(kind, ([first], others))]
    if kind in ("noisy", "chance"):  # a random share of each side is really from the other
        wrong = 0.5 if kind == "chance" else rng.uniform(0.05, 0.3)
        own, other = [rng.sample(pool, len(pools[0])) for pool in pools]
        cut = int(wrong * len(own))
        pools = [own[cut:] + other[:cut], other[cut:] + own[:cut]]
    if any(len(pool) < count + QUERIES for pool, count in zip(pools, shots, strict=True)):
        return draw(source, shots, rng)
    positives, negatives = (rng.sample(pool, count + QUERIES) for pool, count in zip(pools, shots, strict=True))
    return positives[QUERIES:] + negatives[QUERIES:], positives[:QUERIES] + negatives[:QUERIES]


@torch.no_grad()
def observe(source: Source, rng: random.Random, share: float = 1.0) -> Iterator[tuple[Tensor, ...]]:
    """Batches of the gate's inputs [B, STATISTICS], and the queries' plain scores, corrections and excesses [B, Q]."""
    auto = Auto(load_backbone(source.backbone))
    features, hypotheses = auto.prepare(source.features), auto.words(source.features.device)
    for positives, negatives, count in SHOTS:
        episodes = [draw(source, (positives, negatives), rng) for _ in range(round(share * count))]
        batches = (torch.tensor(rows).split(400 // (positives + negatives)) for rows in zip(*episodes, strict=True))
        for rows, queries in zip(*batches, strict=True):
            support, query = features[rows], features[queries]
            fit = fit_process(support, Sides(support, side_labels(len(rows), positives, negatives)), hypotheses)
            excess = fit.distractors(query) if fit.distractors else torch.zeros(queries.shape)
            yield fit.statistics, fit.plain(support, query), fit.correction(support, query), excess


def fit_gate(statistics: Tensor, plain: Tensor, correction: Tensor, excess: Tensor) -> dict[str, Tensor]:
    """Minimises the queries' cross-entropy. The first layer is learned as if for standardized statistics."""
    torch.manual_seed(0)
    mean, std, truth = statistics.mean(0), statistics.std(0), side_labels(BATCH, QUERIES, QUERIES).float()
    inner, outer = torch.nn.Linear(process.STATISTICS, HIDDEN), torch.nn.Linear(HIDDEN, 3 + gate.LEANINGS)
    optimizer = torch.optim.Adam([*inner.parameters(), *outer.parameters()])
    constants = {"low": statistics.amin(0), "high": statistics.amax(0), "outer": outer.weight, "outer_bias": outer.bias}
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / STEPS)
        constants |= {"inner": inner.weight / std, "inner_bias": inner(-mean / std)}
        rows = torch.randint(len(statistics), (BATCH,))
        slope, word_weight, distractor_weight, shift = (
            value[:, None] for value in gate.gate(statistics[rows], constants)
        )
        logits = slope * (plain[rows] + word_weight * correction[rows] - distractor_weight * excess[rows] + shift)
        loss = F.binary_cross_entropy_with_logits(logits, truth)
        optimizer.zero_grad()
        (loss + DECAY * (inner.weight.square().sum() + outer.weight.square().sum())).backward()
        optimizer.step()
    return constants


def save(constants: dict[str, Tensor], episodes: int) -> None:
    fitted_on = (
        f"{episodes:,} episodes of the first five actions, the first ten CIFAR-100 superclasses and Gaussian clouds"
    )
    lines = [f'  "{name}": {value.double().round(decimals=4).tolist()}' for name, value in sorted(constants.items())]
    head = f' "fitted_on": "{fitted_on}",\n "sources": {json.dumps(SOURCES)},'
    gate.CONSTANTS.write_text("{\n" + head + '\n "constants": {\n' + ",\n".join(lines) + "\n }\n}\n")


def make_gate() -> None:
    batches = [batch for source in SOURCES for batch in observe(load(*source), random.Random(" ".join(source)))]
    for seed, (width, gap) in enumerate(CLOUDS):
        batches += observe(clouds(width, gap, seed), random.Random(seed), 0.25)
    statistics, *scores = map(torch.cat, zip(*batches, strict=True))
    save(fit_gate(statistics, *scores), len(statistics))


def tune_kernels() -> None:
    """Minimises the same loss over the constants' logarithms, letting the gate follow."""
    sources = [(load(*source), Auto(load_backbone(source[1]))) for source in KERNEL_SOURCES]
    logs = {key: torch.tensor(math.log(getattr(*key)), requires_grad=True) for key in KERNEL_CONSTANTS}
    constants, rng = gate.fitted_constants(torch.device("cpu")), random.Random(0)
    layers = [value.requires_grad_() for name, value in constants.items() if name not in ("low", "high")]
    optimizer = torch.optim.Adam([{"params": list(logs.values()), "lr": 0.04}, {"params": layers, "lr": 0.004}])
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, KERNEL_STEPS)
    for _ in range(KERNEL_STEPS):
        optimizer.zero_grad()
        for source, auto in sources:
            for key, value in logs.items():
                setattr(*key, value.exp())
            shots = rng.choice(KERNEL_SHOTS)
            rows, queries = map(
                torch.tensor, zip(*(draw(source, shots, rng) for _ in range(150 // sum(shots))), strict=True)
            )
            logits = auto(source.features[rows], side_labels(len(rows), *shots), source.features[queries])
            F.binary_cross_entropy_with_logits(logits, side_labels(len(rows), QUERIES, QUERIES).float()).backward()
        optimizer.step()
        schedule.step()
    print({name: round(value.exp().item(), 2) for (_, name), value in logs.items()})


def make_words() -> None:
    for outdated in vocabulary.PACKAGE.glob("words-*.safetensors"):
        outdated.unlink()
    default = load_backbone(DEFAULT_BACKBONE)
    for backbone in default, default.glance():
        features = vocabulary.text_features(backbone, vocabulary.vocabulary().sentences, Runtime.choose())
        path = vocabulary.PACKAGE / vocabulary.file_name(backbone)
        info = {"backbone": backbone.name, "fingerprint": backbone.fingerprint()}
        storage.write_tensors(path, vocabulary.KIND, vocabulary.compress(features), info)


if __name__ == "__main__":
    {"words": make_words, "kernels": tune_kernels, "gate": make_gate}[sys.argv[1]]()
