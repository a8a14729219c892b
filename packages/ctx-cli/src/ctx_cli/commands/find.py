"""ctx find"""

from pathlib import Path
from typing import Annotated

from typer import Option

import ctx_core
from ctx_cli.options import BackboneName, Device, Negatives, Positives, Precision, Text
from ctx_cli.ranking_flags import Library, Outputs, Prior, Quick, Threshold, read_library, with_outputs
from ctx_cli.render.status import note

SEVERAL = ("--pos", "--neg")


@with_outputs
def command(
    library: Library,
    text: Text = None,
    pos: Positives = None,
    neg: Negatives = None,
    out: Annotated[Path | None, Option(metavar="CONCEPT", help="Also keep the concept, such as dogs.ctx.")] = None,
    quick: Quick = False,
    threshold: Threshold = None,
    prior: Prior = None,
    backbone: BackboneName = None,
    device: Device = "auto",
    precision: Precision = "auto",
    *,
    outputs: Outputs,
) -> None:
    """Find what a few words or examples describe."""
    paths = read_library(library)
    outputs.check([*paths, *(pos or []), *(neg or [])], {"--out": out})
    ranking = ctx_core.find(
        paths,
        text=text,
        pos=pos,
        neg=neg,
        out=out,
        force=outputs.force,
        quick=quick,
        threshold=threshold,
        prior=prior,
        backbone=backbone,
        device=device,
        precision=precision,
    )
    if out:
        note(f"Wrote {out}")
    outputs.write(ranking, "find", out.stem if out else text or (pos or paths)[0].resolve().stem)
