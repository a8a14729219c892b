"""A ranking as a table, JSON or a contact sheet. JSON is streamed, whatever its length."""

import itertools
import json
import os
import sys
from collections.abc import Iterable

from ctx_cli.render.text import show_skipped, table_text
from ctx_core.concepts import Prediction, Ranking
from ctx_core.images import ImageRef
from ctx_core.results import Cell, Gallery, Report, Table, Tile

LISTED, PICTURED, ASIDE = 20, 200, 24  # without --top: rows of the table, pictures, and pictures of each side group


def show_ranking(ranking: Ranking, top: int | None, as_json: bool) -> None:
    show_skipped(ranking.skipped)
    if as_json:
        _print_json(ranking, top)
        return
    rest = " --top N, --csv and --json list more." if len(ranking) > (top or LISTED) else ""
    print(table_text(_table("", ranking.top(top or LISTED), _totals(ranking) + rest)))
    if ranking.label_next:
        print("\n" + table_text(_table("Most worth labelling next", ranking.label_next)))


def contact_sheet(ranking: Ranking, top: int | None) -> Report:
    """With `top`, it shows and names no other file."""

    def tile(each: Prediction) -> Tile:
        label = "" if ranking.yes_or_no else f" {each.label}"
        caption = f"{_percent(each)}{label}{', unfamiliar' * each.unfamiliar} · {os.path.basename(each.path)}"
        return Tile(ImageRef(each.path), caption)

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
    summary = Table("Summary", list(counts), [[*counts.values()]])
    return Report({}, [summary], [], galleries, [] if top else ranking.skipped)


def _print_json(ranking: Ranking, top: int | None) -> None:
    remaining, separator = ranking.top(top), ""
    sys.stdout.write('{"predictions": [')
    while some := [
        {"path": path, "label": label, "probability": probability, "match": match, "unfamiliar": unfamiliar}
        for path, label, probability, match, unfamiliar in itertools.islice(remaining, 4096)
    ]:
        sys.stdout.write(separator + json.dumps(some, check_circular=False)[1:-1])
        separator = ", "
    rest = Report(
        {**_counts(ranking), "label_next": [each.path for each in ranking.label_next]}, skipped=ranking.skipped
    )
    print("], " + json.dumps(rest.to_json())[1:])


def _counts(ranking: Ranking) -> dict[str, int]:
    return {"images": len(ranking), "matches": ranking.n_matches, "unfamiliar": ranking.n_unfamiliar}


def _totals(ranking: Ranking) -> str:
    matching = ranking.yes_or_no or ranking.n_matches < len(ranking)
    totals = f"Matches: {ranking.n_matches:,} of {len(ranking):,}." if matching else f"Images: {len(ranking):,}."
    return totals + (f" Unlike any example: {ranking.n_unfamiliar:,}." if ranking.n_unfamiliar else "")


def _table(title: str, predictions: Iterable[Prediction], note: str = "") -> Table:
    rows: list[list[Cell]] = [
        [_percent(each).rjust(len("probability")), each.label + " (unfamiliar)" * each.unfamiliar, each.path]
        for each in predictions
    ]
    return Table(title, ["probability", "label", "path"], rows, note)


def _percent(prediction: Prediction) -> str:
    return f"{prediction.probability:.1%}"
