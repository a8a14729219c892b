"""Measures rule induction.

python bench/measure_rules.py classic DATA odd|even    the even problems are a test set: tune nothing on them
python bench/measure_rules.py scenes tuned|held-out
python bench/measure_rules.py logo RUN                 a run of `ctx train --plugin svm_mimic`
"""

import sys
from collections import defaultdict
from pathlib import Path

import torch
from rules_data import HELD_OUT, SHOWN, TUNED, classic, embedded, every_query, scene_problems, shown

import ctx_core
from ctx_bongard import ProblemGenerator, Rule, Rules
from ctx_bongard.induction.vocabulary.measurements import ABSENT
from ctx_core.classifiers import SVM, normalized

RULES, STANDARDIZED_SVM = Rules(ctx_core.load_backbone("geometry")), normalized(SVM(), "support")
SIGNS = torch.tensor([1, -1])
SCENES, LOGO_PROBLEMS = 150, 120
EQUIVALENT = 0.9  # a rule is taken for the true one if it sorts this share of new panels as that does
JOIN_WEIGHT = 0.15  # of the rules' logit, added to the mimic's score; the best above 0 on `val`


def estimate(each: torch.Tensor) -> str:
    """Over problems, in percent, with the 95% interval."""
    each = each.flatten(1).float().mean(1) if each.ndim > 1 else each.float()
    return f"{100 * each.mean():.1f}±{196 * each.std() / len(each) ** 0.5:.1f}"


def margins(classifier, problems: torch.Tensor) -> torch.Tensor:
    """[problems, 36, 2], above 0 for a right answer."""
    return torch.stack([classifier(*every_query(panels)) for panels in problems]) * SIGNS


def most_confident(margin: torch.Tensor, share: float = 0.4) -> str:
    """With an interval from resampling problems."""

    def accuracy(rows: torch.Tensor) -> float:
        flat = rows.flatten()
        return 100 * float((flat[flat.abs().topk(int(share * len(flat))).indices] > 0).float().mean())

    draws = torch.randint(len(margin), (1000, len(margin)), generator=torch.Generator().manual_seed(0))
    low, high = torch.tensor([accuracy(margin[draw]) for draw in draws]).quantile(torch.tensor([0.025, 0.975]))
    return f"{accuracy(margin):.1f} ({low:.1f} to {high:.1f})"


def calibration_error(margin: torch.Tensor) -> float:
    """Over ten bins of the answer's probability."""
    probability, right = margin.abs().sigmoid().flatten(), (margin > 0).flatten().float()
    bins = (probability * 20).long().clamp_max(19)
    return float(torch.bincount(bins, probability - right).abs().sum() / len(right))


def measure_classic(data: str, half: str) -> None:
    dataset = ctx_core.embed(classic(Path(data), ["even", "odd"].index(half)), "geometry")
    early = torch.tensor([int(each.name[1:]) <= 100 for each in dataset.layout.splits["test"]])
    problems = dataset.features.unflatten(0, (-1, 12))
    for name, classifier in (("svm", STANDARDIZED_SVM), ("rules", RULES)):
        margin = margins(classifier, problems)
        right = margin > 0
        print(f"{name}: {estimate(right)}; to 100 {estimate(right[early])}; beyond {estimate(right[~early])};", end=" ")
        print(f"most confident 40% {most_confident(margin)}")
    print(f"calibration error {calibration_error(margin):.3f}")
    labels, mixed = torch.arange(12) < 6, torch.tensor([0, 1, 2, 6, 7, 8, 3, 4, 5, 9, 10, 11])
    for name, order in (("as given", slice(None)), ("with half of each side swapped", mixed)):
        stated = torch.tensor([RULES.explain(panels[order], labels.long())[0].credible for panels in problems])
        print(f"a rule is stated, {name}: {estimate(stated)}; accuracy on those {estimate(right[stated])}")


def agreement(rule: Rule, panels: torch.Tensor) -> float:
    """The share of panels [2, N, D], left then right, that the stated rule puts on their own side."""
    holds = torch.ones(panels.shape[:2], dtype=torch.bool)
    for channel, low, high in rule.conditions:
        values = panels[..., channel]
        holds &= torch.where(values == ABSENT, rule.if_absent, (low < values) & (values < high))
    return float(((holds == rule.holds_on_left) == (SIGNS[:, None] > 0)).double().mean())


def measure_scenes(which: str) -> None:
    drawn = scene_problems({"tuned": TUNED, "held-out": HELD_OUT}[which], SCENES)
    features, labels = embedded(drawn), (torch.arange(2 * SHOWN) < SHOWN).long()
    support, fresh = shown(features), features.unflatten(1, (2, -1))[:, :, SHOWN:]
    rules = [RULES.explain(panels, labels)[0] for panels in support]
    stated = torch.tensor([rule.credible for rule in rules])
    true = stated & (torch.tensor(list(map(agreement, rules, fresh)), dtype=torch.double) >= EQUIVALENT)
    print(f"true: {estimate(true)}; a rule is stated {estimate(stated)}; of those {estimate(true[stated])}")
    by_factor = defaultdict(list)
    for problem, is_true in zip(drawn, true, strict=True):
        by_factor[problem.concept.partition("-")[0].rstrip("0123456789")].append(is_true)
    print({factor: f"{estimate(torch.stack(each))} of {len(each)}" for factor, each in by_factor.items()})
    for name, classifier in (("svm", STANDARDIZED_SVM), ("rules", RULES)):
        scores = classifier(support, labels.expand(len(support), -1), fresh.flatten(1, 2)).view(fresh.shape[:3])
        right = (scores * SIGNS[:, None] > 0).flatten(1)
        print(f"{name}: accuracy {estimate(right)}; equivalent {estimate(right.double().mean(1) >= EQUIVALENT)}")


def measure_logo(run: str) -> None:
    generator, mimic = ProblemGenerator(), ctx_core.load_run(run).classifier
    queries = torch.tensor([[row, 7 + (row + shift) % 7] for row in range(7) for shift in (0, 3)])
    rest = torch.ones(len(queries), 14).scatter(1, queries, 0).nonzero()[:, 1].view(-1, 12)

    def scored(classifier, features: torch.Tensor) -> torch.Tensor:
        return torch.stack([classifier(each[rest], (rest < 7).long(), each[queries]) for each in features]) * SIGNS

    for split in ("test_hd_comb", "test_hd_novel"):
        problems = [generator.problem(split, index) for index in range(LOGO_PROBLEMS)]
        learned, measured = embedded(problems, run, 512), embedded(problems, size=512)
        alone, rules = scored(mimic, learned), scored(RULES, measured)
        joined = alone + JOIN_WEIGHT * rules
        rows = {"svm": scored(STANDARDIZED_SVM, learned), "mimic": alone, "rules": rules, "joined": joined}
        gain = estimate((joined > 0).float() - (alone > 0).float())
        print(split, *(f"{name} {estimate(margin > 0)};" for name, margin in rows.items()), "gain", gain)


if __name__ == "__main__":
    with torch.no_grad():
        {"classic": measure_classic, "scenes": measure_scenes, "logo": measure_logo}[sys.argv[1]](*sys.argv[2:])
