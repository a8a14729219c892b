"""A ranking as a table, JSON or a contact sheet. JSON is streamed, whatever its length."""

import json
import os
import sys
from collections.abc import Iterable
from typing import Any

from ctx_cli.render.text import table_text
from ctx_core.batching import in_batches
from ctx_core.concepts import Prediction, Ranking
from ctx_core.images import ImageRef
from ctx_core.results import Cell, Gallery, Report, Table, Tile

LISTED, PICTURED, ASIDE = 20, 200, 24  # without --top: rows of the table, pictures, and pictures of each side group


def show_table(ranking: Ranking, top: int | None) -> None:
    rest = " --top N, --csv and --json list more." if len(ranking) > (top or LISTED) else ""
    print(table_text(_table("", ranking, ranking.top(top or LISTED), totals(ranking, rest))))
    if ranking.label_next:
        print("\n" + table_text(_table("Most worth labelling next", ranking, ranking.label_next)))


def show_as_json(ranking: Ranking, top: int | None) -> None:
    separator = ""
    sys.stdout.write('{"predictions": [')
    for some in in_batches(map(_entry, ranking.top(top)), 4096):
        sys.stdout.write(separator + json.dumps(some, check_circular=False)[1:-1])
        separator = ", "
    verdict = ranking.verdict.summary if ranking.verdict else None
    summary = {**_counts(ranking), "verdict": verdict, "label_next": [each.path for each in ranking.label_next]}
    print("], " + json.dumps(Report(summary, skipped=ranking.skipped).to_json())[1:])


def contact_sheet(ranking: Ranking, top: int | None) -> Report:
    """With `top`, it shows and names no other file."""

    def tile(each: Prediction) -> Tile:
        label = "" if ranking.yes_or_no else f" {_label(ranking, each)}"
        name = os.path.basename(each.path) + ("" if each.time is None else f" at {_clock(each.time)}")
        caption = f"{_percent(each)}{label}{', unfamiliar' * each.unfamiliar} · {name}"
        return Tile(ImageRef(each.path, time=each.time), caption, each.region if each.match else None)

    best = list(ranking.top(top or PICTURED))
    groups: dict[str, list[Tile]] = {}
    for each in best:
        heading = each.label if each.match and not ranking.yes_or_no else "Matches" if each.match else "Not matches"
        groups.setdefault(heading, []).append(tile(each))
    asides = {"Most worth labelling next": ranking.label_next, "Unlike any example": ranking.unfamiliar(ASIDE)}
    galleries = [Gallery(f"The best {len(best):,}", groups)]
    if not top and (ranking.label_next or ranking.n_unfamiliar):
        galleries.append(Gallery("In doubt", {heading: list(map(tile, some)) for heading, some in asides.items()}))
    counts = _counts(ranking) | {"skipped": len(ranking.skipped)}
    summary = Table("Summary", list(counts), [[*counts.values()]], ranking.verdict.text if ranking.verdict else "")
    return Report({}, [summary], [], galleries, [] if top else ranking.skipped)


def totals(ranking: Ranking, advice: str = "") -> str:
    """A line of counts, and the verdict below it."""
    matching = ranking.yes_or_no or ranking.n_matches < len(ranking)
    counts = f"Matches: {ranking.n_matches:,} of {len(ranking):,}." if matching else f"Images: {len(ranking):,}."
    unfamiliar = f" Unlike any example: {ranking.n_unfamiliar:,}." if ranking.n_unfamiliar else ""
    return counts + unfamiliar + advice + (f"\n{ranking.verdict.text}" if ranking.verdict else "")


def _entry(each: Prediction) -> dict[str, Any]:
    path, label, probability, match, unfamiliar = each
    entry = {"path": path, "label": label, "probability": probability, "match": match, "unfamiliar": unfamiliar}
    if each.time is not None:
        entry["time"] = each.time
    if each.region:
        entry["region"] = [round(side, 4) for side in each.region]
    if each.tags:
        entry["tags"] = each.tags
    return entry


def _counts(ranking: Ranking) -> dict[str, int]:
    counts = {"images": len(ranking), "matches": ranking.n_matches, "unfamiliar": ranking.n_unfamiliar}
    return counts | ({"videos": ranking.n_videos} if ranking.n_videos else {})


def _table(title: str, ranking: Ranking, predictions: Iterable[Prediction], note: str = "") -> Table:
    listed = list(predictions)
    timed = any(each.time is not None for each in listed)
    rows: list[list[Cell]] = [
        [
            _percent(each).rjust(len("probability")),
            _label(ranking, each) + " (unfamiliar)" * each.unfamiliar,
            *[None if each.time is None else _clock(each.time)] * timed,
            each.path,
        ]
        for each in listed
    ]
    return Table(title, ["probability", "label", *["time"] * timed, "path"], rows, note)


def _label(ranking: Ranking, prediction: Prediction) -> str:
    return ", ".join(ranking.fitting(prediction)) if prediction.match else prediction.label


def _percent(prediction: Prediction) -> str:
    return f"{prediction.probability:.1%}"


def _clock(time: float) -> str:
    """As a player shows it: 0:07 or 1:02:07."""
    minutes, seconds = divmod(int(time), 60)
    return f"{minutes}:{seconds:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
