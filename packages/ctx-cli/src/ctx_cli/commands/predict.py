"""ctx predict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ctx_core
import ctx_logic
from ctx_cli.options import Alone, Device, Precision
from ctx_cli.ranking_flags import Library, Outputs, Prior, Quick, Threshold, read_library, with_outputs


@with_outputs
def command(
    concept: Annotated[
        Path, Argument(metavar="CONCEPT|RUN", help="A concept, a folder of them, or a run.", show_default=False)
    ],
    library: Library,
    rule: Annotated[str | None, Option(metavar="FORMULA", help='Such as "cycling and not sitting".')] = None,
    alone: Alone = False,
    quick: Quick = False,
    threshold: Threshold = None,
    prior: Prior = None,
    backbone: Annotated[str | None, Option(metavar="NAME|RUN", help="The concept's encoder, if it has moved.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    *,
    outputs: Outputs,
) -> None:
    """Rank images by a concept, a rule over concepts, or a run."""
    paths = read_library(library)
    outputs.check([concept, *_parts(concept), *paths])
    predictor = concept if rule is None else ctx_logic.combine(concept, rule)
    ranking = ctx_core.predict(
        predictor,
        paths,
        alone=alone,
        quick=quick,
        threshold=threshold,
        prior=prior,
        backbone=backbone,
        device=device,
        precision=precision,
    )
    outputs.write(ranking, "predict", rule or concept.resolve().stem)


def _parts(concept: Path) -> list[Path]:
    """The files that a folder of concepts or a run is read from."""
    return [path for path in concept.glob("*") if path.suffix.lower() in (".ctx", ".safetensors", ".json")]
