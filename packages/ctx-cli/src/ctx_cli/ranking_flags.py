"""The inputs and outputs of the commands that rank images."""

import codecs
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ctx_cli.destinations import check_outputs
from ctx_cli.options import Force, Json, ReportFile
from ctx_cli.render.status import note
from ctx_core.errors import CtxError

if TYPE_CHECKING:
    from ctx_core.concepts import Ranking

STREAM = "-"
Library = Annotated[
    list[str],
    Argument(metavar="PATH", help="Images, videos and folders; - reads a list from stdin.", show_default=False),
]
Prior = Annotated[
    float | None, Option("--prior", metavar="SHARE", help="The share of positives you expect, such as 0.02.")
]
Threshold = Annotated[
    float | None, Option("--threshold", metavar="P", help="The probability that makes a match, such as 0.9.")
]


def read_library(arguments: list[str]) -> list[Path]:
    """The paths that a `Library` argument stands for."""
    listed = _listed_on_stdin() if STREAM in arguments else []
    return [Path(path) for argument in arguments for path in (listed if argument == STREAM else [argument])]


def _listed_on_stdin() -> list[str]:
    """One path a line; or, if there is any NUL, between NULs."""
    if sys.stdin is None or sys.stdin.isatty():
        raise CtxError("- reads a list of paths from stdin. Pipe one in, as from `find`.")
    content = sys.stdin.buffer.read()
    names = content.split(b"\0") if b"\0" in content else content.removeprefix(codecs.BOM_UTF8).splitlines()
    return [os.fsdecode(name) for name in names if name.strip(b"\r\n")]


@dataclass(frozen=True)
class Outputs:
    """Each field is a flag. Call `check` before the work, and `write` after it."""

    top: Annotated[int | None, Option(metavar="N", min=1, help="Only the best N, in every output.")] = None
    csv: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the ranking as a table.")] = None
    report: ReportFile = None
    copy_to: Annotated[Path | None, Option(metavar="DIR", help="Copy the matches there; overwrites nothing.")] = None
    force: Force = False
    json: Json = False

    def check(self, inputs: Iterable[str | Path | None], files: dict[str, Path | None] | None = None) -> None:
        """`files` are the command's other outputs, by flag."""
        from ctx_cli.render import spreadsheet
        from ctx_core.storage.outputs import check_folder

        check_outputs(
            self.report, self.force, inputs, {**(files or {}), "--csv": self.csv}, {"--copy-to": self.copy_to}
        )
        if self.csv:
            spreadsheet.CSV.check(self.csv, self.force)
        if self.copy_to:
            check_folder(self.copy_to, self.copy_to)

    def write(self, ranking: "Ranking", command: str, name: str) -> None:
        """`name` says what was looked for. It titles the report, and is the keyword of a yes-or-no concept."""
        from ctx_cli.render import predictions, spreadsheet

        if self.csv:
            spreadsheet.write_csv(self.csv, ranking.top(self.top), self.force)
            note(f"Wrote {self.csv}")
        if self.copy_to:
            copied, unreadable = ranking.copy_to(self.copy_to, self.top)
            ranking.skipped += unreadable
            note(f"Copied {copied:,} new files to {self.copy_to}")
        if self.report:
            from ctx_cli.render.html import write_page

            write_page(self.report, f"ctx {command}: {name}", predictions.contact_sheet(ranking, self.top), self.force)
            note(f"Wrote {self.report}")
        predictions.show_ranking(ranking, self.top, self.json)


def with_outputs(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the flags of `Outputs` in place of the command's keyword-only parameter `outputs`."""
    own, flags = dict(inspect.signature(command).parameters), inspect.signature(Outputs).parameters
    del own["outputs"]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(outputs=Outputs(**{name: values.pop(name) for name in flags}), **values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own.values(), *flags.values())]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(run)["__signature__"] = inspect.Signature(parameters)
    return run
