"""ctx predict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ctx_core
import ctx_logic
from ctx_cli.destinations import check_outputs
from ctx_cli.options import Device, Force, Json, Precision, ReportFile
from ctx_cli.render.status import note


def command(
    concept: Annotated[
        Path, Argument(metavar="CONCEPT|RUN", help="A concept, a folder of them, or a run.", show_default=False)
    ],
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Images and folders.", show_default=False)],
    rule: Annotated[str | None, Option(metavar="FORMULA", help='Such as "cycling and not sitting".')] = None,
    prior: Annotated[
        float | None, Option(metavar="SHARE", help="The share of positives you expect, such as 0.02.")
    ] = None,
    top: Annotated[int | None, Option(metavar="N", min=1, help="Only the best N, in every output.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the ranking as a table.")] = None,
    report: ReportFile = None,
    force: Force = False,
    copy_to: Annotated[Path | None, Option(metavar="DIR", help="Copy the matches there; overwrites nothing.")] = None,
    backbone: Annotated[str | None, Option(metavar="NAME|RUN", help="The concept's encoder, if it has moved.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
) -> None:
    """Rank images by a concept, a rule over concepts, or a run."""
    from ctx_cli.render import predictions, spreadsheet
    from ctx_core.storage.outputs import check_folder

    check_outputs(report, force, [concept, *_parts(concept), *paths], {"--csv": csv}, {"--copy-to": copy_to})
    if csv:
        spreadsheet.CSV.check(csv, force)
    if copy_to:
        check_folder(copy_to, copy_to)
    predictor = concept if rule is None else ctx_logic.combine(concept, rule)
    ranking = ctx_core.predict(predictor, paths, prior=prior, backbone=backbone, device=device, precision=precision)

    if csv:
        spreadsheet.write_csv(csv, ranking.top(top), force)
        note(f"Wrote {csv}")
    if copy_to:
        copied, unreadable = ranking.copy_to(copy_to, top)
        ranking.skipped += unreadable
        note(f"Copied {copied:,} new files to {copy_to}")
    if report:
        from ctx_cli.render.html import write_page

        title = f"ctx predict: {rule or concept.resolve().stem}"
        write_page(report, title, predictions.contact_sheet(ranking, top), force)
        note(f"Wrote {report}")
    predictions.show_ranking(ranking, top, json)


def _parts(concept: Path) -> list[Path]:
    """The files that a folder of concepts or a run is read from."""
    return [path for path in concept.glob("*") if path.suffix.lower() in (".ctx", ".safetensors", ".json")]
