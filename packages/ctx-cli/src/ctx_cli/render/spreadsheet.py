"""A ranking as CSV, streamed whatever its length."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TextIO

from ctx_core.concepts import Prediction
from ctx_core.storage.outputs import Output

FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "\n")
HEADER = ",".join(Prediction._fields)


def _is_ours(path: Path) -> bool:
    """A column, a note or a corrected label makes it the user's."""
    labels: dict[str, set[str]] = {"0": set(), "1": set()}  # by `match`
    with _open(path, "r") as file:
        if file.readline(len(HEADER) + 2).rstrip("\r\n") != HEADER:
            return False
        try:
            for _, label, probability, match, unfamiliar in csv.reader(file):
                labels[match].add(label)
                if unfamiliar not in labels or not 0 <= float(probability) <= (1 if match == "1" else 0.5):
                    return False
        except (ValueError, KeyError, csv.Error):
            return False
    return labels["1"] <= {"positive"} if labels["0"] == {"negative"} else labels["0"] <= {"none"}


CSV = Output("--csv", "ranking", _is_ours)


def write_csv(path: Path, predictions: Iterable[Prediction], force: bool) -> None:
    """A spreadsheet would run a cell that starts like a formula, so such a path gets ./ and such a label gets '."""
    with CSV.writing(path, force) as partial, _open(partial, "w") as file:
        writer = csv.writer(file)
        writer.writerow(Prediction._fields)
        writer.writerows(
            (_inert(name, "./"), _inert(label, "'"), f"{probability:.6g}", int(match), int(unfamiliar))
            for name, label, probability, match, unfamiliar in predictions
        )


def _open(path: Path, mode: Literal["r", "w"]) -> TextIO:
    return path.open(mode, encoding="utf-8", errors="surrogateescape", newline="")


def _inert(text: str, prefix: str) -> str:
    return prefix + text if text.lstrip(" ").startswith(FORMULA_MARKS) else text
