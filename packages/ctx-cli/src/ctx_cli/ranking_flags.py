"""The inputs and outputs of the commands that rank images."""

import codecs
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ctx_cli.destinations import check_outputs
from ctx_cli.options import Force, Json, ReportFile
from ctx_cli.render import pipes
from ctx_cli.render.status import note
from ctx_cli.render.text import show_skipped
from ctx_core import distributed
from ctx_core.errors import CtxError

if TYPE_CHECKING:
    from ctx_core.concepts import Ranking
    from ctx_core.images import Skipped

STREAM = "-"
Library = Annotated[
    list[str],
    Argument(metavar="PATH", help="Images, videos and folders; - reads a list from stdin.", show_default=False),
]
Prior = Annotated[
    float | None, Option("--prior", metavar="SHARE", help="The share of positives you expect, such as 0.02.")
]
Quick = Annotated[
    bool, Option("--quick", help="On a new library: glance at everything, and look closely where it matters.")
]
Threshold = Annotated[
    float | None, Option("--threshold", metavar="P", help="The probability that makes a match, such as 0.9.")
]


def read_library(arguments: list[str]) -> list[Path]:
    """The paths that a `Library` argument stands for."""
    listed = (
        distributed.from_first_rank([] if distributed.rank() else _listed_on_stdin()) if STREAM in arguments else []
    )
    return [Path(path) for argument in arguments for path in (listed if argument == STREAM else [argument])]


def _listed_on_stdin() -> list[str]:
    """One path a line; or, if there is any NUL, between NULs."""
    if sys.stdin is None or sys.stdin.isatty():
        raise CtxError("- reads a list of paths from stdin. Pipe one in, as from `find`.")
    content = sys.stdin.buffer.read()
    names = content.split(b"\0") if b"\0" in content else content.removeprefix(codecs.BOM_UTF8).splitlines()
    if not (paths := [os.fsdecode(name) for name in names if name.strip(b"\r\n")]):
        raise CtxError("- reads a list of paths from stdin, and that was empty.")
    return paths


@dataclass(frozen=True)
class Outputs:
    """Each field is a flag. Call `check` before the work, and `write` after it."""

    top: Annotated[int | None, Option(metavar="N", min=1, help="Only the best N, in every output.")] = None
    csv: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the ranking as a table; - is stdout.")] = None
    paths: Annotated[bool, Option("--paths", help="Print only the paths of the matches, best first.")] = False
    null: Annotated[bool, Option("--null", "-0", help="As --paths, each ended by a NUL, for `xargs -0`.")] = False
    json: Json = False
    report: ReportFile = None
    copy_to: Annotated[Path | None, Option(metavar="DIR", help="Copy the matches there; overwrites nothing.")] = None
    link_to: Annotated[Path | None, Option(metavar="DIR", help="As --copy-to, with symbolic links.")] = None
    xmp: Annotated[bool, Option("--xmp", help="Add the concept's name to each match's XMP sidecar.")] = False
    keyword: Annotated[str | None, Option(metavar="TEXT", help="As --xmp, with this keyword.")] = None
    force: Force = False

    def check(self, inputs: Iterable[str | Path | None], files: dict[str, Path | None] | None = None) -> None:
        """`files` are the command's other outputs, by flag."""
        from ctx_cli.render.spreadsheet import CSV
        from ctx_core.storage.outputs import check_folder

        printing = {"--json": self.json, "--csv -": self._prints_csv, "--paths": self.paths or self.null}
        if len(claims := [flag for flag, given in printing.items() if given]) > 1:
            raise CtxError(f"{' and '.join(claims)} each need stdout to themselves. Give one of them.")
        folders = {"--copy-to": self.copy_to, "--link-to": self.link_to}
        check_outputs(self.report, self.force, inputs, {**(files or {}), "--csv": self._csv_file}, folders)
        if self._csv_file:
            CSV.check(self._csv_file, self.force)
        for folder in filter(None, folders.values()):
            check_folder(folder, folder)
        if self.keyword is not None:
            from ctx_core.storage.sidecars import check_keyword

            check_keyword(self.keyword)

    def write(self, ranking: "Ranking", command: str, name: str) -> None:
        """`name` says what was looked for. It titles the report, and is the keyword of a yes-or-no concept."""
        if distributed.rank():
            return
        for done in self.write_files(ranking, command, name):
            note(done)
        show_skipped(ranking.skipped)
        with pipes.until_closed():
            self._print(ranking)

    @property
    def _prints_csv(self) -> bool:
        return self.csv == Path(STREAM)

    @property
    def _csv_file(self) -> Path | None:
        return None if self._prints_csv else self.csv

    def write_files(self, ranking: "Ranking", command: str, name: str) -> Iterator[str]:
        """Says of each what was done."""
        from ctx_cli.render import predictions, spreadsheet

        def counted(outcome: "tuple[int, list[Skipped]]") -> str:
            ranking.skipped += outcome[1]
            return f"{outcome[0]:,}"

        if self._csv_file:
            spreadsheet.write_csv(self._csv_file, ranking, self.top, self.force)
            yield f"Wrote {self.csv}"
        if self.copy_to:
            yield f"Copied {counted(ranking.copy_to(self.copy_to, self.top))} new files to {self.copy_to}"
        if self.link_to:
            yield f"Linked {counted(ranking.link_to(self.link_to, self.top))} new files in {self.link_to}"
        if self.xmp or self.keyword:
            keyword = self.keyword or (name if ranking.yes_or_no else None)
            yield f"Added keywords to {counted(ranking.write_keywords(keyword, self.top))} sidecars"
        if self.report:
            from ctx_cli.render.html import write_page

            write_page(self.report, f"ctx {command}: {name}", predictions.contact_sheet(ranking, self.top), self.force)
            yield f"Wrote {self.report}"

    def _print(self, ranking: "Ranking") -> None:
        from ctx_cli.render import predictions, spreadsheet

        if self.json:
            predictions.show_as_json(ranking, self.top)
        elif self._prints_csv or self.paths or self.null:
            note(predictions.totals(ranking))
            paths = pipes.path_lines((each.path for each in ranking.matches(self.top)), self.null)
            pipes.show_bytes(spreadsheet.csv_blocks(ranking, self.top) if self._prints_csv else paths)
        else:
            predictions.show_table(ranking, self.top)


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
