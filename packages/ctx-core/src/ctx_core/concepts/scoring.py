"""`score`: how well a saved concept finds the labelled images of a library."""

import os
from pathlib import Path

import torch
from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.concepts.prediction import Source, load_predictor, predict
from ctx_core.datasets.base import Classes, Dataset, Embedded, ReadOptions
from ctx_core.datasets.inputs import Data, as_dataset
from ctx_core.datasets.labels import read_labels, side_of
from ctx_core.errors import CtxError
from ctx_core.predictors import NONE
from ctx_core.results import Cell, Report, Table
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import image_keys
from ctx_core.storage.store import FeatureStore
from ctx_core.tables import Names

TABLES = (".csv", ".tsv", ".txt")
COLUMNS = {"class": "class", "positives": "positives", "matches": "matches", "precision": "precision"}
COLUMNS |= {"recall": "recall", "f1": "F1", "average_precision": "AP"}


def score(
    concept: Source,
    library: Data,
    *,
    positive: str | None = None,
    alone: bool = False,
    threshold: float | None = None,
    backbone: str | Path | Backbone | None = None,
    options: ReadOptions | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Report:
    """Predicts, and compares with the labels of `library`: class folders, a table, or any labelled data.

    The concept's own examples are left out. For yes or no, `positive` names the class that should match, unless the
    labels say yes and no, or one is called as the concept's file is. Figures are in percent.
    """
    predictor = load_predictor(concept, Runtime.choose(device, precision))
    is_table = isinstance(library, str | Path) and Path(library).suffix.lower() in TABLES
    given = read_labels(Path(str(library))).dataset if is_table else as_dataset(library, options, "library")
    if not isinstance(given.layout, Classes):
        raise CtxError("`concept` is scored on images in classes, and these are Bongard problems.")
    if predictor.even_odds is None:
        wanted = _classes(given.layout, [name for name in predictor.classes if name != NONE])
    else:
        wanted = _positives(
            given.layout, positive, Path(concept).stem if isinstance(concept, str | os.PathLike) else ""
        )
    known = set(predictor.digests)
    rows = [row for row, digest in enumerate(_digests(given)) if digest not in known]
    if not rows:
        raise CtxError("Every labelled image is one of the concept's examples. Label some others.")
    label_of = {given.images[row].path: given.layout.labels[row] for row in rows}
    ranking = predict(
        predictor,
        given.take(rows),
        alone=alone,
        threshold=threshold,
        backbone=backbone,
        device=device,
        precision=precision,
    )

    found, results = list(ranking), []
    labels = torch.tensor([label_of[each.path] for each in found])
    for name, classes in wanted.items():
        matched = [each.match and (ranking.yes_or_no or name in ranking.fitting(each)) for each in found]
        order = [each.tags[name] if each.tags else -rank for rank, each in enumerate(found)]
        scores = torch.tensor(order, dtype=torch.float64) if ranking.yes_or_no or ranking.tags else None
        results.append(
            {"class": name} | _measures(torch.isin(labels, torch.tensor(classes)), torch.tensor(matched), scores)
        )
    examples, verdict = len(given.images) - len(rows), ranking.verdict
    summary = {"images": len(found), "examples": examples, "rows": results, "verdict": verdict and verdict.summary}
    notes = [f"Left out {examples:,} of the concept's own examples."] if examples else []
    notes += [f"Its own verdict on {verdict.summary['matches']:,} matches: {verdict.text}"] if verdict else []
    cells = [[row[key] for key in COLUMNS] for row in results]
    table = Table(f"On {len(found):,} labelled images, in percent", list(COLUMNS.values()), cells, " ".join(notes))
    return Report(summary, [table], skipped=ranking.skipped)


def average_precision(scores: Tensor, truth: Tensor) -> float:
    """In percent: the mean, over the positives, of the precision down to each."""
    hits = truth[scores.argsort(descending=True, stable=True)].double()
    return 100 * float((hits.cumsum(0) / torch.arange(1, len(hits) + 1)) @ hits / hits.sum())


def _measures(truth: Tensor, matched: Tensor, scores: Tensor | None) -> dict[str, Cell]:
    positives, matches, right = int(truth.sum()), int(matched.sum()), int((truth & matched).sum())
    return {
        "positives": positives,
        "matches": matches,
        "precision": 100 * right / matches if matches else None,
        "recall": 100 * right / positives if positives else None,
        "f1": 200 * right / (matches + positives) if positives else None,
        "average_precision": average_precision(scores, truth) if positives and scores is not None else None,
    }


def _classes(layout: Classes, classes: list[str]) -> dict[str, list[int]]:
    """The labels of each class that the library has. Any other label is none of them."""
    names = Names(layout.names)
    if found := {name: [label] for name in classes if (label := names.find(name)) is not None}:
        return found
    raise CtxError(f"No label is one of the classes, such as {names.describe(classes[:3])}. Use the same names.")


def _positives(layout: Classes, positive: str | None, stem: str) -> dict[str, list[int]]:
    names, sides = Names(layout.names), list(map(side_of, layout.names))
    if positive is not None:
        return {positive: names.require([positive], "`positive`")}
    if None not in sides:
        return {"positive": [label for label, side in enumerate(sides) if side]}
    if (label := names.find(stem)) is not None:
        return {layout.names[label]: [label]}
    raise CtxError(f"Say with `positive` which class should match, such as {' or '.join(layout.names[:3])}.")


def _digests(dataset: Dataset) -> list[bytes | OSError]:
    if isinstance(dataset, Embedded):
        return list(dataset.digests)
    with FeatureStore() as store:
        return image_keys(dataset.images, store)
