"""ctx eval"""

import re
from pathlib import Path
from typing import Annotated, Literal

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
    ways: Annotated[
        str | None, Option(metavar="N|all", help="Classes an episode.  [default: one against the rest]")
    ] = None,
    shots: Annotated[
        list[str] | None,
        Option(metavar="P[,N]", help="Supports a side or way. Repeat it, or give a range such as 2-6."),
    ] = None,
    queries: Annotated[
        int | None, Option(metavar="N", help="Queries a side or way.  [default: up to 4; with --ways, 15]")
    ] = None,
    union: Annotated[int, Option(metavar="N", help="Make each way a union of N classes.")] = 1,
    class_names: Annotated[bool, Option("--class-names", help="With --ways: classifiers may read the names.")] = False,
    prompt: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT", help="Has {} for a name. Repeat to average.  [default: {}, a photo of {}, a photo of a {}]"
        ),
    ] = None,
    flip: Annotated[
        list[str] | None, Option(metavar="K", help="Wrong labels a side. Repeat it, or give a range such as 0-2.")
    ] = None,
    episodes: Annotated[int, Option(help="How many to draw a split, for labelled images.")] = 2000,
    seed: Annotated[
        list[str] | None, Option(metavar="N", help="Seeds the episodes. Repeat it, or give a range.  [default: 0]")
    ] = None,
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
    csv: Annotated[Path | None, Option("--csv", metavar="FILE", help="Also write the rows as CSV.")] = None,
    latex: Annotated[Path | None, Option("--latex", metavar="FILE", help="Also write a booktabs table.")] = None,
    per_episode: Annotated[Path | None, Option(metavar="FILE", help="Also write each episode's result as CSV.")] = None,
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
    from ctx_cli.render.evaluations import check_files, write_files

    files = {
        flag: path for flag, path in {"--csv": csv, "--latex": latex, "--per-episode": per_episode}.items() if path
    }
    check_outputs(report, force, [data, hierarchy, concept], files)
    options, title = read_options(dataset, crop, annotations, dataset_option), f"ctx eval: {data.resolve().name}"
    if concept:
        episodic = {
            "--classifier": classifier, "--norm": norm, "--ways": ways, "--shots": shots, "--queries": queries,
            "--union": union != 1, "--class-names": class_names, "--prompt": prompt, "--flip": flip,
            "--hierarchy": hierarchy,
        }  # fmt: skip
        if given := [*filter(episodic.get, episodic), *files]:
            raise CtxError(f"--concept draws no episodes. Leave out {', '.join(given)}.")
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
    check_files(files, force)
    counts = [pair for text in shots or [] for pair in _shots(text)]
    flips = [count for text in flip or ["0"] for count in _range("--flip", text)]
    seeds = [each for text in seed or ["0"] for each in _range("--seed", text)]
    protocol = ctx_core.Protocol(
        counts or [None],
        flips,
        episodes,
        seeds,
        hierarchy,
        _ways(ways),
        queries,
        union,
        class_names,
        prompt or ctx_core.Protocol.prompts,
    )
    evaluation = ctx_core.evaluate(
        data,
        classifier or None,
        norm or [],
        backbone=backbone,
        protocol=protocol,
        options=options,
        device=device,
        precision=precision,
    )
    show(evaluation.report(), json, report, title, force)
    write_files(evaluation, files, force)


def _ways(text: str | None) -> int | Literal["all"] | None:
    if text is None or re.fullmatch(r"\d{1,9}", text):
        return None if text is None else int(text)
    if text != "all":
        raise CtxError(f"--ways {text} is neither a number nor all.")
    return "all"


def _shots(text: str) -> list[tuple[int, int]]:
    if pair := re.fullmatch(r"(\d{1,9}), *(\d{1,9})", text):
        return [(int(pair[1]), int(pair[2]))]
    return [(count, count) for count in _range("--shots", text)]


def _range(flag: str, text: str) -> range:
    match = re.fullmatch(r"(\d{1,19})(?:-(\d{1,19}))?", text)
    counts = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not 0 < counts.stop - counts.start <= LONGEST_RANGE:
        raise CtxError(f"{flag} {text} is neither a count nor a range of up to {LONGEST_RANGE} counts, such as 1-3.")
    return counts
