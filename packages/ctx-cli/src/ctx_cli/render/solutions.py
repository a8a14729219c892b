"""A solved Bongard problem as text, as JSON, and as panels in which the rule's objects are coloured."""

import io
import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageOps

from ctx_bongard import Rule, Solution
from ctx_cli.render.html import write_page
from ctx_cli.render.reports import show
from ctx_cli.render.status import note, printable
from ctx_core.images import ImageRef, load_image
from ctx_core.results import Cell, Gallery, Report, Table, Tile

SIZE = 400  # of a panel while it is drawn on
COLOURS = {"orange": (235, 95, 10, 215), "blue": (20, 110, 235, 215)}


def show_solution(solution: Solution, as_json: bool, page: Path | None, title: str, force: bool) -> None:
    if not as_json:
        print(printable("\n".join(verdict(solution))), end="\n\n" if solution.rivals or solution.answers else "\n")
    report = Report(_summary(solution), _tables(solution), skipped=solution.skipped)
    show(report, as_json)
    if page:
        heading, trust = verdict(solution)
        tables = [Table(heading, [], [], trust), *report.tables]
        write_page(page, title, replace(report, tables=tables, galleries=[_gallery(solution)]), force)
        note(f"Wrote {page}")


def verdict(solution: Solution) -> tuple[str, str]:
    """The rule, and how far to trust it."""
    held_out = f"Panels that were left out went to their own side {solution.held_out_accuracy:.0f}% of the time."
    if not (rule := solution.rule):
        return "No rule found.", held_out
    exceptions = f" It fails on {', '.join(_exceptions(solution, rule))}." if rule.exceptions else ""
    return str(rule), f"Confidence {_percent(rule.confidence)}.{exceptions} {held_out}"


def highlighted(solution: Solution, image: ImageRef) -> Image.Image:
    """A panel, paler, with the things that the rule names in colour."""
    picture = ImageOps.contain(load_image(image, SIZE), (SIZE, SIZE), Image.Resampling.LANCZOS)
    if any(named := solution.objects(image)):
        picture = Image.blend(picture, Image.new("RGB", picture.size, "white"), 0.35)
    pen = ImageDraw.Draw(picture, "RGBA")
    for paths, colour in zip(named, itertools.cycle(COLOURS.values())):
        for path in paths:
            points = [tuple(point) for point in (path * picture.size).tolist()]
            if len(points) > 1:
                pen.line(points, colour, SIZE // 60, "curve")
            else:
                pen.circle(points[0], SIZE // 40, colour)
    return picture


def _percent(probability: float) -> str:
    return f"{min(probability, 0.99):.0%}"


def _exceptions(solution: Solution, rule: Rule) -> list[str]:
    count = len(solution.left)
    return [f"left {row + 1}" if row < count else f"right {row - count + 1}" for row in rule.exceptions]


def _summary(solution: Solution) -> dict[str, Any]:
    def stated(rule: Rule) -> dict[str, Any]:
        words = {"text": str(rule), "left": rule.left, "right": rule.right}
        return {**words, "confidence": rule.confidence, "exceptions": _exceptions(solution, rule)}

    return {
        "backbone": solution.backbone.name,
        "rule": solution.rule and stated(solution.rule),
        "rivals": list(map(stated, solution.rivals)),
        "held_out_accuracy": solution.held_out_accuracy,
        "queries": [{"path": a.image.path, "side": a.side, "probability": a.probability} for a in solution.answers],
    }


def _tables(solution: Solution) -> list[Table]:
    rivals: list[list[Cell]] = [
        [str(rule) + (f" (fails on {', '.join(_exceptions(solution, rule))})" if rule.exceptions else "")]
        for rule in solution.rivals
    ]
    answers: list[list[Cell]] = [[a.side, _percent(a.probability), a.image.path] for a in solution.answers]
    tables = [
        Table("Rivals" if solution.rule else "Best guesses", ["likeliest first"], rivals),
        Table("Queries", ["side", "probability", "image"], answers),
    ]
    return [table for table in tables if table.rows]


def _gallery(solution: Solution) -> Gallery:
    def tile(image: ImageRef, caption: str) -> Tile:
        highlighted(solution, image).save(content := io.BytesIO(), "PNG", compress_level=1)
        return Tile(ImageRef(image.path, content=content.getvalue), caption)

    rule = solution.rule
    sides = {"Left": (solution.left, rule and rule.left), "Right": (solution.right, rule and rule.right)}
    groups = {
        f"{side}: {words}" if words else side: [tile(image, str(number)) for number, image in enumerate(images, 1)]
        for side, (images, words) in sides.items()
    }
    groups["Queries"] = [tile(a.image, f"{a.side}, {_percent(a.probability)}") for a in solution.answers]
    return Gallery("Panels", groups)
