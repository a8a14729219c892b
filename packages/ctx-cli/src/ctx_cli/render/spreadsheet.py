"""A ranking as CSV, streamed whatever its length."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctx_cli.render.receipts import is_unchanged, keep_receipt
from ctx_core.batching import in_batches
from ctx_core.concepts import Prediction, Ranking
from ctx_core.predictors import NONE
from ctx_core.storage.outputs import Output

FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "\n")
HEADER = ",".join(Prediction._fields)
TIME = "time"
TIME_CELL, TAG_CELL = re.compile(r"(\d+\.\d{3})?"), re.compile(r"[01]\.\d{6}")  # as nobody types them


def _is_ours(path: Path) -> bool:
    """A column, a note or a corrected label makes it the user's."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        if file.read(len(HEADER)) != HEADER:
            return False
        if (unchanged := is_unchanged(path)) is not None:  # where this machine wrote it, any change at all is seen
            return unchanged
        try:
            rest, *added = next(rows := csv.reader(file)) or [""]
            return not rest and _are_ours(rows, added)
        except StopIteration:
            return True
        except (ValueError, KeyError, csv.Error):
            return False


def _are_ours(rows: Iterable[list[str]], added: list[str]) -> bool:
    forms = [TIME_CELL if name == TIME else TAG_CELL for name in added]
    tags = {name: column for column, name in enumerate(added) if name != TIME}
    labels: dict[str, set[str]] = {"0": set(), "1": set()}  # by `match`
    in_order = True
    for _, label, probability, match, unfamiliar, *cells in rows:
        labels[match].add(label)
        in_order &= not (match == "1" and labels["0"])
        highest = 1 if match == "1" or "e" in probability else 0.5
        if unfamiliar not in labels or not 0 <= float(probability) <= highest:
            return False
        if not all(form.fullmatch(cell) for form, cell in zip(forms, cells, strict=True)):
            return False
        if label in tags and match == "1" and float(cells[tags[label]]) < float(probability) - 1e-5:
            return False
    if labels["0"] == {"negative"} or labels["1"] >= {"positive", "negative"}:
        return labels["1"] <= {"positive"} and in_order
    return labels["0"] <= {NONE}


CSV = Output("--csv", "ranking", _is_ours)


def write_csv(path: Path, ranking: Ranking, top: int | None, force: bool) -> None:
    with CSV.writing(path, force) as partial, partial.open("wb") as file:
        file.writelines(csv_blocks(ranking, top))
    keep_receipt(path)


def csv_blocks(ranking: Ranking, top: int | None) -> Iterator[bytes]:
    rows = _rows(ranking, top)
    for some in in_batches(rows, 4096):
        csv.writer(text := io.StringIO()).writerows(some)
        yield text.getvalue().encode(errors="surrogateescape")


def _rows(ranking: Ranking, top: int | None) -> Iterator[list[object]]:
    """A spreadsheet would run a cell that starts like a formula, so such a path gets ./ and such a label gets '."""
    timed = ranking.n_videos > 0
    tags = [f"{tag} (concept)" if tag in (*Prediction._fields, TIME) else inert(tag, "'") for tag in ranking.tags]
    yield [*Prediction._fields, *[TIME] * timed, *tags]
    for each in ranking.top(top):
        path, label, probability, match, unfamiliar = each
        # A likely image that the threshold left out gets an exponent, to tell it from a match that the user undid.
        number = f"{probability:.6g}" if match or probability <= 0.5 else f"{probability:.5e}"
        row: list[object] = [inert(path, "./"), inert(label, "'"), number, int(match), int(unfamiliar)]
        if timed:
            row.append("" if each.time is None else f"{each.time:.3f}")
        if tags:
            row += (f"{probability:.6f}" for probability in each.tags.values())
        yield row


def inert(text: str, prefix: str) -> str:
    return prefix + text if text.lstrip(" ").startswith(FORMULA_MARKS) else text
