"""ctx train"""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ctx_core
from ctx_cli.options import Annotations, BackboneName, Crop, DatasetName, Device, Json, Precision, ReportFile
from ctx_cli.render.status import note
from ctx_cli.render.text import show


def command(
    data: Annotated[Path | None, Argument(metavar="DATA", help="Without it, the trainer's built-in example.")] = None,
    plugin: Annotated[str | None, Option(metavar="NAME", help="The trainer. With --help, lists its settings.")] = None,
    backbone: BackboneName = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="A recipe, such as paper. Flags override it.")] = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="A new folder.  [default: runs/PLUGIN]")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    report: ReportFile = None,
    dataset: DatasetName = None,
    crop: Crop = False,
    annotations: Annotations = "auto",
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
    **settings: Any,
) -> None:
    """Train a model, and compare it with the baselines."""
    from ctx_cli.render.html import check_page_path

    check_page_path(report)
    result = ctx_core.train(
        plugin,
        data,
        backbone=backbone,
        preset=preset,
        out=out,
        resume=resume,
        options=ctx_core.ReadOptions(dataset, crop, annotations),
        device=device,
        precision=precision,
        **settings,
    )
    show(result, json, report, f"ctx train: {result.summary['run']}")
    note(f"Saved the run in {result.summary['run']}")


def command_for(args: list[str]) -> Callable[..., None]:
    """`command` with the flags of the trainer that `args` name, or that the run being resumed has."""
    from ctx_cli.settings_flags import with_settings
    from ctx_core.registry import plugins

    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--plugin", "--out"):
        peek.add_argument(name, nargs="?")
    given = peek.parse_known_args(args)[0]
    resumed = "--resume" in args and given.out and Path(given.out, "run.json").is_file()
    plugin = given.plugin or (resumed and ctx_core.Run.open(given.out).recipe["trainer"])
    settings = plugins().create("trainer", plugin).settings if plugin else dataclasses.make_dataclass("Nothing", [])
    return with_settings(command, settings)
