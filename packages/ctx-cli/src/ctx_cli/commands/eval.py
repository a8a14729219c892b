"""ctx eval"""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

import ctx_core
from ctx_cli.destinations import check_outputs
from ctx_cli.options import (
    Alone,
    Annotations,
    BackboneName,
    Crop,
    Data,
    DatasetName,
    DatasetOptions,
    Device,
    Force,
    Json,
    Precision,
    ReportFile,
    read_options,
)
from ctx_cli.ranking_flags import Threshold
from ctx_cli.render.reports import show
from ctx_core.errors import CtxError

LONGEST_RANGE = 100


def command(
    data: Data,
    classifier: Annotated[list[str] | None, Option(metavar="NAME|RUN", help="Repeatable.  [default: auto]")] = None,
    norm: Annotated[
        list[str] | None, Option(metavar="support|none|l2|train", help="Repeatable.  [default: support; a run, none]")
    ] = None,
    backbone: BackboneName = None,
    shots: Annotated[
        list[str] | None, Option(metavar="P[,N]", help="Supports a side. Repeat it, or give a range such as 2-6.")
    ] = None,
    flip: Annotated[
        list[str] | None, Option(metavar="K", help="Wrong labels a side. Repeat it, or give a range such as 0-2.")
    ] = None,
    episodes: Annotated[int, Option(help="How many to draw a split, for labelled images.")] = 2000,
    seed: Annotated[int, Option(help="Seeds the episodes.")] = 0,
    hierarchy: Annotated[Path | None, Option(metavar="CSV", help="class,parent: negatives are siblings.")] = None,
    concept: Annotated[
        Path | None,
        Option("--concept", metavar="CONCEPT", help="Instead, score this on class folders or a labels CSV."),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="With --concept: the class that should match.")
    ] = None,
    alone: Alone = False,
    threshold: Threshold = None,
    report: ReportFile = None,
    force: Force = False,
    dataset: DatasetName = None,
    crop: Crop = False,
    annotations: Annotations = "auto",
    dataset_option: DatasetOptions = None,
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
) -> None:
    """Measure classifiers on the same episodes of a dataset, or a saved concept against labels."""
    check_outputs(report, force, [data, hierarchy, concept])
    options, title = read_options(dataset, crop, annotations, dataset_option), f"ctx eval: {data.resolve().name}"
    if concept:
        if classifier or norm or shots or flip or hierarchy:
            raise CtxError(
                "--concept draws no episodes. Leave out --classifier, --norm, --shots, --flip and --hierarchy."
            )
        scores = ctx_core.score(
            concept,
            data,
            positive=positive,
            alone=alone,
            threshold=threshold,
            backbone=backbone,
            options=options,
            device=device,
            precision=precision,
        )
        return show(scores, json, report, title, force)
    if positive or alone or threshold is not None:
        raise CtxError("--positive, --alone and --threshold need --concept.")
    counts = [pair for text in shots or [] for pair in _shots(text)]
    flips = [count for text in flip or ["0"] for count in _range("--flip", text)]
    evaluation = ctx_core.evaluate(
        data,
        classifier or None,
        norm or [],
        backbone=backbone,
        protocol=ctx_core.Protocol(counts or [None], flips, episodes, seed, hierarchy),
        options=options,
        device=device,
        precision=precision,
    )
    show(evaluation.report(), json, report, title, force)


def _shots(text: str) -> list[tuple[int, int]]:
    if pair := re.fullmatch(r"(\d{1,9}), *(\d{1,9})", text):
        return [(int(pair[1]), int(pair[2]))]
    return [(count, count) for count in _range("--shots", text)]


def _range(flag: str, text: str) -> range:
    match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text)
    counts = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not 0 < len(counts) <= LONGEST_RANGE:
        raise CtxError(f"{flag} {text} is neither a count nor a range of up to {LONGEST_RANGE} counts, such as 1-3.")
    return counts
