"""ctx predict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ctx_core
import ctx_logic
from ctx_cli.options import Device, Json, Precision, ReportFile
from ctx_cli.render.status import note
from ctx_core.errors import CtxError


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
    copy_to: Annotated[Path | None, Option(metavar="DIR", help="Copy the matches there; overwrites nothing.")] = None,
    backbone: Annotated[str | None, Option(metavar="NAME|RUN", help="The concept's encoder, if it has moved.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
) -> None:
    """Rank images by a concept, a rule over concepts, or a run."""
    from ctx_cli.render import predictions

    if csv:
        predictions.check_csv_path(csv)
    if copy_to and copy_to.exists() and not copy_to.is_dir():
        raise CtxError(f"--copy-to {copy_to} is a file. Give a folder.")
    judge = concept if rule is None else ctx_logic.combine(concept, rule)
    ranking = ctx_core.predict(judge, paths, prior=prior, backbone=backbone, device=device, precision=precision)

    if csv:
        predictions.write_csv(csv, ranking.top(top))
        note(f"Wrote {csv}")
    if copy_to:
        copied, unreadable = ranking.copy_to(copy_to, top)
        ranking.skipped += unreadable
        note(f"Copied {copied:,} new files to {copy_to}")
    if report:
        from ctx_cli.render.html import write_page

        write_page(report, f"ctx predict: {rule or concept.resolve().stem}", predictions.contact_sheet(ranking, top))
        note(f"Wrote {report}")
    predictions.show_ranking(ranking, top, json)
