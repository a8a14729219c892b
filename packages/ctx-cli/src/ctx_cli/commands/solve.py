"""ctx solve"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ctx_bongard
from ctx_cli.destinations import check_outputs
from ctx_cli.options import BackboneName, Device, Force, Json, Precision, ReportFile

SEVERAL = ("--query",)


def command(
    problem: Annotated[
        Path,
        Argument(metavar="PROBLEM", help="A sheet, a folder of twelve panels, or a folder with left and right in it."),
    ],
    query: Annotated[list[Path] | None, Option(metavar="IMAGE...", help="New panels to put on a side.")] = None,
    backbone: BackboneName = None,
    report: ReportFile = None,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
) -> None:
    """Solve a Bongard problem, and say its rule."""
    from ctx_cli.render.solutions import show_solution

    check_outputs(report, force, [problem, *(query or [])])
    solution = ctx_bongard.solve(problem, query or (), backbone=backbone, device=device, precision=precision)
    show_solution(solution, json, report, f"ctx solve: {problem.resolve().name}", force)
