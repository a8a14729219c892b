"""`evaluate`: every classifier, under every normalization, on the same episodes."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from torch import Tensor

from ctx_core import progress
from ctx_core.backbones import DEFAULT_BACKBONE, Backbone, load_backbone
from ctx_core.classifiers import NORMS, Classifier, normalized
from ctx_core.datasets import Dataset, Embedded, ReadOptions, read_dataset
from ctx_core.errors import CtxError, unknown_name
from ctx_core.evaluation.entrants import RAW, BackboneOnDemand, Entrant, named_apart, used_images
from ctx_core.evaluation.examples import extremes
from ctx_core.evaluation.protocol import Protocol, TestSet
from ctx_core.evaluation.rows import Evaluation, Row, mean_of_seeds, mean_of_splits
from ctx_core.evaluation.scoring import accuracy, score_episodes
from ctx_core.features.embed import with_features
from ctx_core.runtime import Runtime

BASELINES = ("knn", "prototype", "svm")


@dataclass
class _Line:
    """One line of the table."""

    name: str
    norm: str
    classifier: Classifier
    features: Tensor


def evaluate(
    data: str | Path | Dataset,
    classifiers: Sequence[str | Path | Classifier] = ("auto",),
    norms: Sequence[str] = (),
    *,
    backbone: str | Path | Backbone | None = None,
    protocol: Protocol | None = None,
    options: ReadOptions | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Evaluation:
    """Classifiers are names, runs or functions. A run keeps its own backbone.

    Without `norms`, a run's classifier gets raw features and the others get `support`.
    If a run was trained on some of these images, every row is measured on the rest.
    """
    runtime = Runtime.choose(device, precision)
    for norm in set(norms) - set(NORMS):
        raise unknown_name("--norm", norm, NORMS)
    if not classifiers:
        raise CtxError("Name at least one classifier.")
    choices = {id(choice) if callable(choice) else str(choice): choice for choice in classifiers}
    entrants = named_apart([Entrant.of(choice, runtime) for choice in choices.values()])
    dataset = read_dataset(data, options).only(lambda role: role == "test" or (role == "train" and "train" in norms))
    if not dataset.images:
        raise CtxError(f"{data} has no test problems.")
    chosen = load_backbone(backbone) if backbone else None
    for entrant in entrants:
        if isinstance(dataset, Embedded):
            entrant.check_backbone(dataset.backbone, dataset.fingerprint)
        elif entrant.run and not entrant.backbone and not chosen:
            raise CtxError(f"{entrant.name} does not know which encoder made its features. Name it with --backbone.")
        elif chosen:
            entrant.check_backbone(chosen.name, chosen.fingerprint())
    if not chosen and not isinstance(dataset, Embedded):
        chosen = next((e.backbone for e in entrants if e.backbone), None) or load_backbone(DEFAULT_BACKBONE)
    embedded = with_features(dataset, chosen, runtime)
    own_features = {
        entrant.name: with_features(dataset, entrant.backbone, runtime).features
        for entrant in entrants
        if entrant.backbone and embedded.fingerprint not in (None, entrant.backbone.fingerprint())
    }
    used = used_images(entrants, embedded.backbone)
    return _compare(embedded, own_features, entrants, norms, protocol or Protocol(), used, chosen, runtime)


def evaluate_trained(
    dataset: Embedded, trained: Mapping[str, Classifier], used: Collection[bytes], protocol: Protocol, runtime: Runtime
) -> Evaluation:
    """The table that ends training: the baselines with and without standardization, then the `trained` classifiers."""
    entrants = [Entrant(name, norms=("none", "support")) for name in BASELINES]
    entrants += [Entrant(name, classifier, norms=RAW) for name, classifier in trained.items()]
    used = {*used, *used_images([], dataset.backbone)}
    return _compare(dataset, {}, named_apart(entrants), (), protocol, used, None, runtime)


def _compare(
    dataset: Embedded,
    own_features: dict[str, Tensor],
    entrants: Sequence[Entrant],
    norms: Sequence[str],
    protocol: Protocol,
    used: Collection[bytes],
    backbone: Backbone | None,
    runtime: Runtime,
) -> Evaluation:
    tests = TestSet(dataset, protocol, used, needs_training="train" in norms)
    if backbone is None and dataset.backbone:
        backbone = cast(Backbone, BackboneOnDemand(dataset.backbone))
    shared = dataset.features.to(runtime.device)
    statistics = tests.statistics(shared) if "train" in norms else None
    lines = []
    for entrant in entrants:
        classifier = entrant.create(backbone)
        features = own_features.get(entrant.name, shared).to(runtime.device)
        for norm in [own] if (own := getattr(classifier, "norm", None)) else dict.fromkeys(norms or entrant.norms):
            lines.append(_Line(entrant.name, norm, normalized(classifier, norm, statistics), features))

    evaluation = _measure(lines, tests, dataset)
    evaluation.rows += _means_of_seeds(entrants, evaluation.rows)
    evaluation.details = {**dataset.details, "backbone": dataset.backbone}
    return evaluation


def _measure(lines: Sequence[_Line], tests: TestSet, dataset: Embedded) -> Evaluation:
    evaluation = Evaluation([], tests.skipped)
    conditions = list(dict.fromkeys(itertools.product(tests.protocol.shots, tests.protocol.flips)))
    with progress.track("Evaluating", len(conditions) * len(lines) * len(tests.splits)) as advance:
        for shots, flip in conditions:
            splits = {split: tests.episodes(split, shots, flip) for split in tests.splits}
            labels = next(iter(splits.values())).labels[0]
            counts = (int((labels == 1).sum()), int((labels == 0).sum()))
            outcomes = []
            for line in lines:
                rows, scored = [], []
                for split, episodes in splits.items():
                    scores = score_episodes(line.classifier, line.features, episodes, line.name)
                    rows.append(
                        Row(line.name, line.norm, split, *accuracy(scores, episodes), len(scores), counts, flip)
                    )
                    scored.append((episodes, scores))
                    advance(1)
                evaluation.rows += [*rows, mean_of_splits(rows)]
                outcomes.append((evaluation.rows[-1].accuracy, line.name, scored))
            if (shots, flip) == (tests.protocol.shots[-1], tests.protocol.flips[0]):
                _, best, scored = max(outcomes, key=lambda outcome: outcome[0])
                evaluation.galleries = extremes(best, scored, dataset.images)
    return evaluation


def _means_of_seeds(entrants: Sequence[Entrant], rows: Sequence[Row]) -> list[Row]:
    """A row for each group of runs whose recipes differ only in the seed."""
    groups = defaultdict(list)
    for entrant in entrants:
        if recipe := entrant.recipe_without_seed:
            groups[recipe].append(entrant.name)
    means = []
    for names in (names for names in groups.values() if len(names) > 1):
        each_run = [[row for row in rows if row.classifier == name] for name in names]
        means += [mean_of_seeds(f"mean of {', '.join(names)}", same) for same in zip(*each_run, strict=True)]
    return means
