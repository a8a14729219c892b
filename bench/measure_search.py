"""Searching a library, beside the baselines on the same draws.

    python bench/measure_search.py tuning|held-out|left-out [SECTION...] [--backbone NAME] [--draws N]

Figures are in percent: means over draws, then concepts, then sets. Intervals are 95%, paired, from a bootstrap over
each set's concepts and then their draws. `alone` is `predict --alone`, which answers as the first release did.
"""

import argparse
import csv
import itertools
import logging
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from search_sets import DATA, NOTHING, SETS, Draw, ImageSet
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional as F

import ctx_core
from ctx_core.concepts import Found
from ctx_core.concepts.scoring import average_precision

SECTIONS = ("examples", "words", "rare", "folders", "classes", "feedback", "regions")


def best_f1(scores: Tensor, truth: Tensor) -> float:
    hits = truth[scores.argsort(descending=True, stable=True)].double()
    return 200 * float((hits.cumsum(0) / (torch.arange(1, len(hits) + 1) + hits.sum())).max())


def f1(matched: Tensor, truth: Tensor) -> float:
    return 200 * float((matched & truth).sum() / (matched.sum() + truth.sum()))


def share(flags: Tensor) -> float:
    """NaN, which no mean counts, if there are none."""
    return 100 * float(flags.double().mean())


def calibration_error(pairs: list[tuple[Tensor, Tensor]]) -> float:
    """From logits and truths: among images above 10%, in bins of 10%."""
    logits, truth = map(torch.cat, zip(*pairs, strict=True))
    p = logits.double().sigmoid()
    p, truth = p[p > 0.1], truth[p > 0.1]
    return 100 * float((p * 10).long().clamp_max(9).bincount(p - truth.double()).abs().sum() / max(1, len(p)))


def claims(found: Found, truth: Tensor) -> dict[str, float]:
    """How the verdict did on the images that are not examples. With no matches it says nothing of precision."""
    new, matched = found.scores[:, 0].isfinite(), found.decisions.match
    expected, low, high = (value - int((matched & ~new).sum()) for value in found.verdict.right)
    count, right = int((matched & new).sum()) or math.nan, int(truth[matched & new].sum())
    _, fewest, most = found.verdict.missed
    return {
        "precision": 100 * right / count,
        "claimed precision": 100 * expected / count,
        "range holds it": 100 * (low <= right <= high) * count / count,
        "range width": 100 * (high - max(low, 0)) / count,
        "range holds the misses": 100 * (fewest <= int(truth[~matched & new].sum()) <= most),
    }


def mean_positive(unit: Tensor, library: Tensor, yes: Tensor) -> Tensor:
    """Centred on the library, which is the better form on the tuning concepts."""
    x = F.normalize(unit - unit[library].mean(0), dim=1)
    return x[library] @ x[yes].mean(0)


def logistic(unit: Tensor, library: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    """Against the negatives and 500 library images, both sides weighing the same. C = 1 is tuned."""
    x = (unit - unit[library].mean(0)) / unit[library].var(0).sum().sqrt()
    background = library[torch.randperm(len(library), generator=torch.Generator().manual_seed(0))[:500]]
    rows = torch.cat([yes, no, background])
    model = LogisticRegression(class_weight="balanced", max_iter=300).fit(x[rows], torch.arange(len(rows)) < len(yes))
    return x[library] @ torch.from_numpy(model.coef_[0]).float()


def matches(concept: ctx_core.Concept, files: list[str], alone: bool = False) -> Tensor:
    matched = {each.path for each in ctx_core.predict(concept, files, alone=alone).matches()}
    return torch.tensor([file in matched for file in files])


class Table:
    def __init__(self) -> None:
        self.cells = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))  # by row, set and concept

    def add(self, draw: Draw, values: dict[str, float], suffix: str = "") -> None:
        for row, value in values.items():
            self.cells[row + suffix][draw.data.name][draw.name].append(value)

    def show(self, *differences: tuple[str, str]) -> None:
        for a, b in differences:
            for name, concepts in self.cells[a].items():
                for concept, values in concepts.items():
                    self.cells[f"({a}) - ({b})"][name][concept] = np.subtract(values, self.cells[b][name][concept])
        names = list(dict.fromkeys(name for row in self.cells.values() for name in row))
        print("| | " + " | ".join(names) + " | mean [95%] |\n|---|" + "--:|" * (len(names) + 1))
        for row, by_set in self.cells.items():
            means = {name: bootstrap(list(concepts.values())) for name, concepts in by_set.items()}
            cells = " | ".join(f"{means[name][0]:.1f}" if name in means else "" for name in names)
            mean, *resampled = np.nanmean(list(means.values()), 0)
            print(
                "| {} | {} | {:.1f} [{:.1f}, {:.1f}] |".format(
                    row, cells, mean, *np.nanpercentile(resampled, [2.5, 97.5])
                )
            )
        print(flush=True)


def bootstrap(concepts: list, count: int = 1000) -> np.ndarray:
    """The mean, and then `count` resampled means."""
    values, random = np.array(concepts, dtype=float), np.random.default_rng(len(concepts))
    rows = random.integers(len(values), size=(count, len(values), 1))
    resampled = values[rows, random.integers(values.shape[1], size=(count, *values.shape))]
    return np.nanmean(np.nanmean(np.concatenate([values[None], resampled]), 2), 1)


class Benchmark:
    def __init__(self, part: str, backbone: str, draws: int, only: list[str]) -> None:
        self.part, self.count, self.backbone = part, draws, ctx_core.load_backbone(backbone)
        self.sets = [data for name in only if (data := ImageSet(name, self.backbone)).concepts(part)]

    def draws(self, count: int, only: str | None = None) -> Iterator[Draw]:
        """About `count` for each set, and at least one for each concept."""
        for data in self.sets:
            names = data.concepts(self.part) if only in (None, data.name) else []
            for name in names:
                yield from (data.draw(name, number) for number in range(math.ceil(count / len(names))))

    def examples(self) -> None:
        """AP, F1, calibration and the verdict from 8 + 8, and AP from 8 positives."""
        table, pooled = Table(), defaultdict(lambda: defaultdict(list))
        for draw in self.draws(self.count):
            data, name, yes, no = draw
            rest, concept = torch.cat([yes[8:], no[8:]]).sort().values, data.learn(yes[:8], no[:8])
            truth, found, unit = data.truth[name][rest], data.library.search(concept), data.library.features.unit()
            alone = concept.log_probabilities(data.library.features.vectors[rest]).diff()[:, 0]
            scores = {
                "ours": found.decisions.logit[rest],
                "8 positives": data.library.search(data.learn(yes[:8])).decisions.logit[rest],
                "alone": alone,
                "mean positive": mean_positive(unit, rest, yes[:8]),
                "logistic": logistic(unit, rest, yes[:8], no[:8]),
            }
            table.add(draw, {f"AP {key}": average_precision(value, truth) for key, value in scores.items()})
            for key, matched in (("ours", found.decisions.match[rest]), ("alone", alone > 0)):
                table.add(draw, {"F1 ": f1(matched, truth), "best F1 ": best_f1(scores[key], truth)}, key)
                pooled[key][data.name].append((scores[key], truth))
            table.add(draw, claims(found, data.truth[name]))
        rivals = [("AP ours", f"AP {key}") for key in ("alone", "mean positive", "logistic")]
        table.show(*rivals, ("AP 8 positives", "AP alone"), *((f"best F1 {key}", f"F1 {key}") for key in pooled))
        for key, by_set in pooled.items():
            errors = {name: calibration_error(pairs) for name, pairs in by_set.items()}
            each = ", ".join(f"{name} {error:.1f}" for name, error in errors.items())
            together = calibration_error(list(itertools.chain(*by_set.values())))
            print(
                f"Calibration error, {key}: {each}; mean {np.mean(list(errors.values())):.1f}; pooled {together:.1f}\n"
            )

    def words(self) -> None:
        """Words alone and with 1, 4 and 8 positives, all judged on the same images."""
        table = Table()
        for draw in self.draws(self.count):
            data, name, yes, no = draw
            rest = torch.cat([yes[8:], no]).sort().values
            truth = data.truth[name][rest]
            for count in (0, 1, 4, 8):
                concept = data.learn(yes[:count], text=name)
                if not count:
                    cosine = data.library.features.unit()[rest] @ concept.word_features[1]
                    table.add(draw, {"cosine": average_precision(cosine, truth)})
                logit, _, match, _ = data.library.search(concept).decisions
                table.add(
                    draw,
                    {"": average_precision(logit[rest], truth), "F1, ": f1(match[rest], truth)},
                    f"words + {count}",
                )
        table.show(("words + 0", "cosine"), *((f"words + {count}", "words + 0") for count in (1, 4, 8)))

    def rare(self) -> None:
        """Thinned to 1%, and without the concept: `actions`, or the sets that are left out."""
        table = Table()
        for draw in self.draws(min(self.count, 30), None if self.part == "left-out" else "actions"):
            data, _, yes, no = draw
            concept, kept = data.learn(yes[:8], no[:8]), max(1, round(len(no[8:]) / 99))
            for key, alone in (("", False), (", alone", True)):
                matched = matches(concept, data.files(yes[8 : 8 + kept], no[8:]), alone)
                truth, absent = torch.arange(len(matched)) < kept, matches(concept, data.files(no[8:]), alone)
                table.add(draw, {"1%: precision": share(truth[matched]), "1%: recall": share(matched[truth])}, key)
                table.add(draw, {"absent: matched, per 1,000": 10 * share(absent)}, key)
        table.show()

    def folders(self) -> None:
        """A folder of nothing else; single images; small folders a fifth positive; a balanced one."""
        table = Table()
        for draw in self.draws(min(self.count, 10)):
            data, name, yes, no = draw
            concepts = {", 8 + 8": data.learn(yes[:8], no[:8]), ", 8": data.learn(yes[:8])}
            concepts |= {", words": data.learn(text=name)} if self.backbone.has_text else {}
            for key, concept in concepts.items():
                table.add(draw, {"all positive: matched": share(matches(concept, data.files(yes[8:])))}, key)
                for side, rows in (("positive", yes[8:12]), ("negative", no[8:12])):
                    matched = torch.cat([matches(concept, [file]) for file in data.files(rows)])
                    table.add(draw, {f"one {side}: matched": share(matched)}, key)
                sizes = {"20 images": (4, 16), "50 images": (10, 40), "balanced": (len(yes[8:]), len(yes[8:]))}
                for label, (count, others) in sizes.items():
                    files, truth = (
                        data.files(yes[8 : 8 + count], no[8 : 8 + others]),
                        torch.arange(count + others) < count,
                    )
                    table.add(draw, {f"{label}: F1": f1(matches(concept, files), truth)}, key)
                    if concept.is_plain:
                        table.add(draw, {f"{label}: F1, alone": f1(matches(concept, files, alone=True), truth)})
        table.show()

    def classes(self) -> None:
        """Three classes of 8 examples in the whole set: `actions`, or the sets that are left out."""
        table = Table()
        for data in (data for data in self.sets if self.part == "left-out" or data.name == "actions"):
            triples = list(itertools.combinations(data.concepts(self.part), 3))
            for turn, names in enumerate(triples[:: len(triples) // 10][:10]):
                examples = [data.files(data.draw(name, turn).yes[:8]) for name in names]
                truth = 3 - sum((3 - label) * data.truth[name] for label, name in enumerate(names))
                for key, called in ((", named", names), (", unnamed", "abc")):
                    concept = ctx_core.learn(classes=dict(zip(called, examples, strict=True)), backbone=self.backbone)
                    found = data.library.search(concept)
                    new, right = found.scores[:, 0].isfinite(), found.decisions.label == truth
                    values = {
                        "precision": share(right[new & found.decisions.match]),
                        "recall": share(right[new & (truth < 3)]),
                    }
                    table.add(Draw(data, str(names), NOTHING, NOTHING), values, key)
        table.show()

    def feedback(self) -> None:
        """From 3 positives, rounds of 8 answers about the best and the most doubtful images of one half."""
        table = Table()
        for draw in self.draws(min(self.count, 10)):
            data, name, yes, no = draw
            untouched, pool = torch.cat([yes[3::2], no[::2]]), torch.cat([yes[4::2], no[1::2]])
            concept, truth = data.learn(yes[:3]), data.truth[name]
            for turn in range(5):
                found = data.library.search(concept)
                logits = found.decisions.logit
                if turn % 2 == 0:
                    values = claims(found, truth) | {"AP": average_precision(logits[untouched], truth[untouched])}
                    table.add(draw, values, f", {8 * turn} answers")
                asked = pool[torch.cat([logits[pool].topk(4).indices, (-logits[pool].abs()).topk(4).indices]).unique()]
                pool = pool[~torch.isin(pool, asked)]
                concept = data.library.teach(concept, {row: truth[row] for row in asked.tolist()})
        table.show()

    def regions(self) -> None:
        """How often a true match's best region touches the object in `scenes`, and how often any region does."""
        table, objects, layout = Table(), defaultdict(list), self.backbone.region_layout()
        for row in csv.DictReader((DATA / "scenes/objects.csv").read_text().splitlines()):
            objects[row["file"], row["label"]].append([float(row[key]) for key in ("x0", "y0", "x1", "y1")])
        for draw in self.draws(1, "scenes") if layout else ():
            data, name, yes, no = draw
            found, touches = data.library.search(data.learn(yes[:8], no[:8])), []
            rows = yes[8:][found.decisions.match[yes[8:]]].tolist()
            for row, box in zip(rows, data.library.boxes(found, rows), strict=True):
                true, tried = (
                    torch.tensor(objects[Path(data.paths[row]).name, name])[:, None],
                    torch.cat([box[None], layout.boxes]),
                )
                touches.append(((true[..., :2] < tried[:, 2:]) & (true[..., 2:] > tried[:, :2])).all(2).any(0))
            touch = torch.stack(touches) if touches else torch.empty(0, 2)
            table.add(draw, {"best region touches it": share(touch[:, 0]), "by chance": share(touch[:, 1:])})
        table.show()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("tuning", "held-out", "left-out"))
    parser.add_argument("sections", nargs="*", default=SECTIONS)
    parser.add_argument("--backbone", default="siglip2-b16")
    parser.add_argument("--draws", type=int, default=40, help="for each set")
    parser.add_argument("--sets", nargs="+", default=SETS)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # of unreliable concepts
    warnings.simplefilter("ignore", RuntimeWarning)  # means of no matches
    benchmark = Benchmark(options.part, options.backbone, options.draws, options.sets)
    for section in options.sections:
        print(f"### {options.part}, {options.backbone}: {getattr(benchmark, section).__doc__}\n")
        getattr(benchmark, section)()
