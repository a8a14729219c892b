"""ctx import"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ctx_bongard
from ctx_cli.options import Json
from ctx_cli.render.text import show_json


def command(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="A .pt file from the paper's own program.")],
    out: Annotated[Path, Option(metavar="RUN", help="A new folder.")],
    backbone: Annotated[str | None, Option(metavar="NAME", help="The encoder that it was trained with.")] = None,
    json: Json = False,
) -> None:
    """Convert a checkpoint of the paper's authors into a run."""
    run = ctx_bongard.import_checkpoint(checkpoint, out, backbone)
    show_json({"run": str(run)}) if json else print(f"Saved the run in {run}")
