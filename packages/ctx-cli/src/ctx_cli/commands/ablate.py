"""ctx ablate"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ctx_cli.destinations import check_outputs, paths_among
from ctx_cli.options import (
    BackboneName,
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


def command(
    data: Annotated[Path | None, Argument(metavar="DATA", help="Without it, the built-in example.")] = None,
    study: Annotated[
        list[str] | None, Option(metavar="rules|loss|margin|weights", help="Run only these.  [default: all]")
    ] = None,
    backbone: BackboneName = None,
    preset: Annotated[str, Option(metavar="NAME", help="A recipe of csnl, such as paper.")] = "default",
    report: ReportFile = None,
    force: Force = False,
    dataset: DatasetName = None,
    dataset_option: DatasetOptions = None,
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Measure what each part of the zero-shot model csnl is worth."""
    from ctx_logic.zeroshot.ablation import STUDIES, ablate

    check_outputs(report, force, [data, *paths_among(settings)])
    result = ablate(
        data,
        studies=study or STUDIES,
        backbone=backbone,
        preset=preset,
        options=read_options(dataset, False, "auto", dataset_option),
        device=device,
        precision=precision,
        **settings,
    )
    show(result, json, report, "ctx ablate", force)


def command_for(args: list[str]) -> Callable[..., None]:
    """`command` with the flags of csnl."""
    from ctx_cli.settings_flags import with_settings
    from ctx_logic.zeroshot.settings import CsnlSettings

    return with_settings(command, CsnlSettings)
