"""ctx train"""

import argparse
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ctx_core
from ctx_cli.destinations import check_outputs, paths_among
from ctx_cli.options import (
    Annotations,
    BackboneName,
    Crop,
    DatasetName,
    DatasetOptions,
    Device,
    Force,
    Json,
    Precision,
    ReportFile,
    read_options,
)
from ctx_cli.render.reports import show
from ctx_cli.render.status import note


def command(
    data: Annotated[Path | None, Argument(metavar="DATA", help="Without it, the trainer's built-in example.")] = None,
    plugin: Annotated[str | None, Option(metavar="NAME", help="The trainer. With --help, lists its settings.")] = None,
    backbone: BackboneName = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="A recipe, such as paper. Flags override it.")] = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="A new folder.  [default: runs/PLUGIN]")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    report: ReportFile = None,
    force: Force = False,
    dataset: DatasetName = None,
    crop: Crop = False,
    annotations: Annotations = "auto",
    dataset_option: DatasetOptions = None,
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Train a model, and compare it with the baselines."""
    check_outputs(report, force, [data, *paths_among(settings)], folders={"--out": out})
    result = ctx_core.train(
        plugin,
        data,
        backbone=backbone,
        preset=preset,
        out=out,
        resume=resume,
        options=read_options(dataset, crop, annotations, dataset_option),
        device=device,
        precision=precision,
        **settings,
    )
    show(result, json, report, f"ctx train: {result.summary['run']}", force)
    note(f"Saved the run in {result.summary['run']}")


def command_for(args: list[str]) -> Callable[..., None]:
    """`command` with the flags of the trainer that `args` name, or that the run being resumed has."""
    from ctx_cli.settings_flags import with_settings
    from ctx_core.registry import plugins

    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--plugin", "--out", "--preset"):
        peek.add_argument(name, nargs="?")
    given = peek.parse_known_args(args)[0]
    resumed = "--resume" in args and given.out and Path(given.out, "run.json").is_file()
    plugin = given.plugin or (resumed and ctx_core.Run.open(given.out).recipe["trainer"])
    if not plugin:
        return with_settings(command, dataclasses.make_dataclass("NoSettings", []))
    trainer = plugins().create("trainer", plugin)
    return with_settings(command, trainer.settings, _defaults(trainer, given.preset) if "--help" in args else None)


def _defaults(trainer: "ctx_core.Trainer[Any]", preset: str | None) -> dict[str, str]:
    """The preset's values on a user's own data and, where they differ, on the built-in example."""
    changes = [trainer.preset(preset or "default", data, None) for data in (Path(os.devnull), None)]
    own, example = (vars(trainer.settings(**changed)) for changed in changes)
    return {
        name: f"{own[name]}" + (f"; without DATA, {example[name]}" if example[name] != own[name] else "")
        for name in {*changes[0], *changes[1]}
    }
