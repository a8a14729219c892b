"""Runs the lines of a table over a test set, and compares each with the best on the same episodes."""

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core import progress
from ctx_core.backbones import Backbone
from ctx_core.classifiers import Classifier
from ctx_core.datasets import Embedded
from ctx_core.episodes import Episodes, MulticlassEpisodes
from ctx_core.evaluation.class_names import class_names
from ctx_core.evaluation.examples import extremes
from ctx_core.evaluation.protocol import Shots
from ctx_core.evaluation.rows import Evaluation, Outcomes, Row, mean_of_splits
from ctx_core.evaluation.scoring import classify_episodes, per_problem, percent, score_episodes
from ctx_core.evaluation.test_set import TestSet
from ctx_core.runtime import Runtime


class Line(NamedTuple):
    """One line of the table."""

    name: str
    norm: str
    classifier: Classifier
    features: Tensor
    backbone: Backbone | None = None  # reads the classes' names


class _Trial(NamedTuple):
    """One line on the episodes of one split and seed."""

    answers: Tensor  # [E, Q] binary scores, or ways
    correct: Tensor  # [E] how many queries
    shares: Tensor  # [problems] of their queries


def measure(lines: Sequence[Line], tests: TestSet, dataset: Embedded, runtime: Runtime) -> Evaluation:
    protocol = tests.protocol
    details = {**dataset.details, "backbone": dataset.backbone, **protocol.details}
    evaluation = Evaluation([], tests.skipped, details, multiclass=protocol.multiclass)
    conditions = list(dict.fromkeys(itertools.product(protocol.sides, protocol.flips)))
    with progress.track("Evaluating", len(conditions) * len(lines) * len(tests.splits)) as advance:
        for shots, flip in conditions:
            drawn = {
                split: [tests.episodes(split, shots, flip, seed) for seed in protocol.seeds] for split in tests.splits
            }
            trials: list[dict[str, list[_Trial]]] = [{} for _ in lines]
            for (line, own), split in itertools.product(zip(lines, trials, strict=True), drawn):
                own[split] = [_run(line, episodes, tests, runtime) for episodes in drawn[split]]
                advance(1)
            best = _record(evaluation, lines, trials, drawn, tests, flip)
            if (shots, flip) == (protocol.sides[-1], protocol.flips[0]):
                answered = [(drawn[split][0], trials[best][split][0].answers) for split in drawn]
                evaluation.galleries = extremes(lines[best].name, answered, dataset.images)
    return evaluation


def _run(line: Line, episodes: Episodes, tests: TestSet, runtime: Runtime) -> _Trial:
    if isinstance(episodes, MulticlassEpisodes):
        protocol = tests.protocol
        names = class_names(episodes.names, protocol.prompts, line.backbone, runtime) if protocol.class_names else None
        answers = classify_episodes(line.classifier, line.features, episodes, line.name, names)
        right = answers == episodes.query_labels
    else:
        answers = score_episodes(line.classifier, line.features, episodes, line.name)
        right = (answers > 0) == (episodes.query_labels == 1)
    return _Trial(answers, right.sum(1), per_problem(right.double(), episodes))


def _record(
    evaluation: Evaluation,
    lines: Sequence[Line],
    trials: Sequence[dict[str, list[_Trial]]],
    drawn: dict[str, list[Episodes]],
    tests: TestSet,
    flip: int,
) -> int:
    """Adds the rows and outcomes of one condition. Returns the line that is best in the mean of the splits."""

    def observations(seeds: list[_Trial]) -> Tensor:
        """Every seed draws new episodes, but only new supports for a fixed problem, which stays one observation."""
        shares = torch.stack([trial.shares for trial in seeds])
        return shares.mean(0) if tests.fixed else shares.flatten()

    observed = [{split: observations(seeds) for split, seeds in own.items()} for own in trials]
    best = max(range(len(lines)), key=lambda line: sum(shares.mean() for shares in observed[line].values()))
    shots = _shots(next(iter(drawn.values()))[0])
    for line, own, shares in zip(lines, trials, observed, strict=True):
        rows, by_seed = [], []
        for split, seeds in own.items():
            episodes = drawn[split][0]
            by_seed.append([percent(trial.shares).value for trial in seeds])
            row = Row(
                line.name, line.norm, split, *percent(shares[split]), len(seeds) * len(episodes), shots, flip,
                _spread(by_seed[-1]), episodes.ways, episodes.query.shape[1] // episodes.ways,
                *percent(shares[split] - observed[best][split]), best=line is lines[best],
            )  # fmt: skip
            rows.append(row)
            for seed, trial, each in zip(tests.protocol.seeds, seeds, drawn[split], strict=True):
                evaluation.outcomes.append(Outcomes(row, seed, each.namer(), each.query.shape[1], trial.correct))
        spread = _spread([statistics.fmean(splits) for splits in zip(*by_seed, strict=True)])
        evaluation.rows += [*rows, mean_of_splits(rows, spread)]
    return best


def _shots(episodes: Episodes) -> Shots:
    return int((episodes.labels[0] == 1).sum()), int((episodes.labels[0] == 0).sum())


def _spread(accuracies: Sequence[float]) -> float | None:
    return statistics.stdev(accuracies) if len(accuracies) > 1 else None
