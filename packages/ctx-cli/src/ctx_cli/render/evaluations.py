"""An evaluation's files: its rows and its episodes as CSV, and its table as LaTeX."""

import csv
import dataclasses
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ctx_cli.render.latex import latex_table
from ctx_cli.render.receipts import is_unchanged, keep_receipt
from ctx_cli.render.spreadsheet import inert
from ctx_cli.render.status import note
from ctx_core import Evaluation, distributed
from ctx_core.evaluation import EpisodeResult, Row
from ctx_core.storage.outputs import Output


def _rows_csv(evaluation: Evaluation) -> str:
    return _csv([field.name for field in dataclasses.fields(Row)], map(dataclasses.astuple, evaluation.rows))


def _csv(fields: Sequence[str], records: Iterable[Sequence[object]]) -> str:
    """The pair of shots takes two columns."""
    writer, pair = csv.writer(text := io.StringIO()), fields.index("shots")
    writer.writerow([*fields[:pair], "shots", "negative_shots", *fields[pair + 1 :]])
    writer.writerows([cell for value in record for cell in _cells(value)] for record in records)
    return text.getvalue()


def _cells(value: object) -> Sequence[object]:
    if isinstance(value, str):
        return [inert(value, "'")]
    if isinstance(value, float):
        return [f"{value:.4f}"]
    return value if isinstance(value, tuple) else [int(value) if isinstance(value, bool) else value]


FORMATS: dict[str, tuple[str, Callable[[Evaluation], str]]] = {  # by flag: what the file is called, and its text
    "--csv": ("table", _rows_csv),
    "--latex": ("LaTeX table", latex_table),
    "--per-episode": ("table of episodes", lambda evaluation: _csv(EpisodeResult._fields, evaluation.episodes())),
}


def check_files(files: Mapping[str, Path], force: bool) -> None:
    """`files` are by flag."""
    for flag, path in files.items() if distributed.rank() == 0 else ():
        _output(flag).check(path, force)


def write_files(evaluation: Evaluation, files: Mapping[str, Path], force: bool) -> None:
    for flag, path in files.items() if distributed.rank() == 0 else ():
        _, text_of = FORMATS[flag]
        with _output(flag).writing(path, force) as partial:
            partial.write_bytes(text_of(evaluation).encode(errors="surrogateescape"))
        keep_receipt(path)
        note(f"Wrote {path}")


def _output(flag: str) -> Output:
    return Output(flag, FORMATS[flag][0], lambda path: bool(is_unchanged(path)))
