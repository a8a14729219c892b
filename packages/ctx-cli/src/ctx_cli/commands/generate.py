"""ctx generate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctx_cli.options import Json
from ctx_cli.render.reports import show


def command(
    out: Annotated[Path, Argument(metavar="OUT", help="The folder to put ShapeBongard_V2 in.", show_default=False)],
    problems: Annotated[int | None, Option(metavar="N", help="Problems a split. Default: 12,000 in all.")] = None,
    split: Annotated[list[str] | None, Option(metavar="NAME", help="Only this split. May be repeated.")] = None,
    shapes: Annotated[Path | None, Option(metavar="DIR", help="Bongard-LOGO's shape tables, instead of ours.")] = None,
    size: Annotated[int, Option(metavar="PIXELS", help="The side of each picture.")] = 512,
    seed: Annotated[int, Option(metavar="N", help="The same seed draws the same problems.")] = 0,
    json: Json = False,
) -> None:
    """Draw Bongard problems, in the layout of Bongard-LOGO."""
    from ctx_bongard.generator.export import NAME, generate
    from ctx_core.results import Report, Table

    ids = generate(out, problems=problems, splits=split, shapes=shapes, size=size, seed=seed)
    counts = {name: len(listed) for name, listed in ids.items()}
    table = Table("", ["split", "problems"], [[*row] for row in counts.items()], f"Saved in {out / NAME}")
    show(Report({"path": str(out / NAME), "problems": counts}, [table]), json)
