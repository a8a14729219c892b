"""An evaluation's files: its rows and its episodes as CSV, and its table as LaTeX."""

import csv
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from ctx_cli.render.latex import latex_table
from ctx_cli.render.receipts import is_unchanged, keep_receipt
from ctx_cli.render.spreadsheet import inert
from ctx_cli.render.status import note
from ctx_core import Evaluation, distributed
from ctx_core.evaluation import EpisodeResult, Row
from ctx_core.storage.outputs import Output


def _write_rows(evaluation: Evaluation, file: IO[str]) -> None:
    _write_csv([field.name for field in dataclasses.fields(Row)], map(dataclasses.astuple, evaluation.rows), file)


def _write_episodes(evaluation: Evaluation, file: IO[str]) -> None:
    _write_csv(EpisodeResult._fields, evaluation.episodes(), file)


def _write_latex(evaluation: Evaluation, file: IO[str]) -> None:
    file.write(latex_table(evaluation))


def _write_csv(fields: Sequence[str], records: Iterable[Sequence[object]], file: IO[str]) -> None:
    """The pair of shots takes two columns."""
    writer, pair = csv.writer(file), fields.index("shots")
    writer.writerow([*fields[:pair], "shots", "negative_shots", *fields[pair + 1 :]])
    writer.writerows([cell for value in record for cell in _cells(value)] for record in records)


def _cells(value: object) -> Sequence[object]:
    if isinstance(value, str):
        return [inert(value, "'")]
    if isinstance(value, float):
        return [f"{value:.4f}"]
    return value if isinstance(value, tuple) else [int(value) if isinstance(value, bool) else value]


class _Format(NamedTuple):
    kind: str
    write: Callable[[Evaluation, IO[str]], None]


FORMATS = {
    "--csv": _Format("table", _write_rows),
    "--latex": _Format("LaTeX table", _write_latex),
    "--per-episode": _Format("table of episodes", _write_episodes),
}


def check_files(files: Mapping[str, Path], force: bool) -> None:
    """`files` are by flag."""
    for flag, path in files.items() if distributed.rank() == 0 else ():
        _output(flag).check(path, force)


def write_files(evaluation: Evaluation, files: Mapping[str, Path], force: bool) -> None:
    for flag, path in files.items() if distributed.rank() == 0 else ():
        with (
            _output(flag).writing(path, force) as partial,
            partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        ):
            FORMATS[flag].write(evaluation, file)
        keep_receipt(path)
        note(f"Wrote {path}")


def _output(flag: str) -> Output:
    return Output(flag, FORMATS[flag].kind, lambda path: bool(is_unchanged(path)))
