"""ctx label"""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctx_cli.options import BackboneName, Device, Negatives, Positives, Precision, Text, class_paths
from ctx_cli.ranking_flags import read_library
from ctx_cli.render.status import note
from ctx_cli.render.text import show_skipped
from ctx_core import progress
from ctx_core.errors import CtxError

SEVERAL = ("--pos", "--neg")


def command(
    concept: Annotated[
        Path, Argument(metavar="CONCEPT", help="The file to make or refine, such as dogs.ctx.", show_default=False)
    ],
    library: Annotated[
        list[str], Argument(metavar="PATH", help="Images and folders; - reads a list from stdin.", show_default=False)
    ],
    text: Text = None,
    pos: Positives = None,
    neg: Negatives = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME[=PATH]", help="Instead, several classes, with any examples. Repeatable."),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Where answers are kept. By default, beside the concept.")
    ] = None,
    no_open: Annotated[bool, Option("--no-open", help="Only print the page's URL.")] = False,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="On 127.0.0.1; 0 is any free one.")] = 0,
    backbone: BackboneName = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Refine a concept by answering questions in the browser."""
    from ctx_cli.page.server import PageServer
    from ctx_core.labelling import Session

    progress.show_with(lambda description, total: nullcontext(lambda done: None))  # the page shows it
    with (
        PageServer(port) as server,
        Session(
            concept,
            *read_library(library),
            text=text,
            pos=pos,
            neg=neg,
            classes=class_paths(classes, examples_needed=False),
            labels=labels,
            backbone=backbone,
            device=device,
            precision=precision,
        ) as session,
    ):
        print(server.url, flush=True)
        note(f"Answers are kept in {session.labels_path}. Finish on the page, or press Ctrl-C.")
        server.serve(session, open_browser=not no_open)
    show_skipped(session.skipped)
    if session.progress.error:
        raise CtxError(session.progress.error)
    if session.is_saved:
        note(f"The concept is in {concept}")
