"""ctx learn"""

from pathlib import Path
from typing import Annotated

from typer import Option

import ctx_core
from ctx_cli.destinations import check_outputs
from ctx_cli.options import (
    BackboneName,
    Device,
    Force,
    Json,
    Negatives,
    Positives,
    Precision,
    ReportFile,
    Text,
    class_paths,
)
from ctx_cli.render.reports import show
from ctx_cli.render.status import note

SEVERAL = ("--pos", "--neg", "--library")


def command(
    out: Annotated[Path, Option(metavar="CONCEPT", help="The file to write, such as cats.ctx.", show_default=False)],
    text: Text = None,
    pos: Positives = None,
    neg: Negatives = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE.csv", help="A table of path,label; or a folder of class folders.")
    ] = None,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME=PATH", help="Instead, several classes. Repeatable.")
    ] = None,
    library: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Test it on these, and keep them as its context.")
    ] = None,
    add: Annotated[bool, Option("--add", help="Add to the concept at --out, in place of starting anew.")] = False,
    hint: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A word or phrase that may describe it. Repeatable.")
    ] = None,
    backbone: BackboneName = None,
    classifier: Annotated[str, Option(metavar="NAME|RUN", help="See `ctx plugins`.")] = "auto",
    report: ReportFile = None,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
) -> None:
    """Learn a concept from words or examples, and say how far to trust it."""
    named = class_paths(classes)
    examples = [path for paths in (pos, neg, library, *named.values()) for path in paths or []]
    check_outputs(report, force, [*examples, labels], files={"--out": out})
    concept = ctx_core.learn(
        pos,
        neg,
        text=text,
        labels=labels,
        classes=named,
        library=library,
        add=add,
        out=out,
        force=force,
        backbone=backbone,
        classifier=classifier,
        hints=hint or [],
        device=device,
        precision=precision,
    )
    show(concept.report(), json, report, f"ctx learn: {out.stem}", force)
    note(f"Wrote {out}")
