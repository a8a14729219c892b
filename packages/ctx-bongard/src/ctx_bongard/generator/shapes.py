"""Named shapes with attributes, and the reader of Bongard-LOGO's tables of them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from ctx_bongard.generator.strokes import Program, Stroke, Style
from ctx_core import CtxError
from ctx_core.tables import read_rows, split_header

PROGRAM_TABLE = "human_designed_shapes.tsv"
ATTRIBUTE_TABLE = "human_designed_shapes_attributes.tsv"
NAME, GROUP, ACTIONS, TURNS, STAMPED = (
    "shape function name",
    "super class",
    "set of base actions",
    "turn angles",
    "if stamp",
)


@dataclass(frozen=True)
class Shape:
    """A plain program. An attribute that is unclear for this shape is absent; one not `stamped` is always plain."""

    name: str
    group: str
    program: Program
    attributes: Mapping[str, bool]
    stamped: bool

    def styled(self, rng: Random, styles: Sequence[Style] = tuple(Style)) -> Program:
        """The program with a fresh style for each stroke."""
        if not self.stamped:
            return self.program
        return tuple(Stroke(turn, size, sweep, rng.choice(styles)) for turn, size, sweep, _ in self.program)


def with_joint_symmetry(attributes: Mapping[str, bool]) -> dict[str, bool]:
    """Add Bongard-LOGO's derived attribute: symmetric about both a line and a point."""
    if not {"symmetric", "self_transposed"} <= attributes.keys():
        return dict(attributes)
    return {**attributes, "symmetric_transposed": attributes["symmetric"] and attributes["self_transposed"]}


def read_shapes(folder: Path) -> tuple[Shape, ...]:
    """Read the two tab-separated tables that Bongard-LOGO's publishers give."""
    programs = _rows(folder / PROGRAM_TABLE, (NAME, GROUP, ACTIONS, TURNS))
    marks = {row[NAME]: row for row in _rows(folder / ATTRIBUTE_TABLE, (NAME, STAMPED))}
    shapes = []
    for row in programs:
        name = row[NAME]
        if name not in marks:
            raise CtxError(
                f"{folder / ATTRIBUTE_TABLE} has no row for the shape {name!r}. Add one, or remove the shape."
            )
        try:
            program = _program(row[ACTIONS], row[TURNS])
        except ValueError:
            raise CtxError(
                f"{folder / PROGRAM_TABLE}: cannot read the shape {name!r}. Give one turn (L90--R45) before "
                "each action (line_1.0, arc_0.5_90), with sizes up to 100 and sweeps up to 360 degrees."
            ) from None
        known = {
            key: mark == "1" for key, mark in marks[name].items() if mark in ("0", "1") and key not in (NAME, GROUP)
        }
        stamped = known.pop(STAMPED, False)
        shapes.append(Shape(name, row[GROUP], program, with_joint_symmetry(known), stamped))
    return tuple(shapes)


def _rows(path: Path, columns: Sequence[str]) -> list[dict[str, str]]:
    """The rows below the header, with column names in lower case."""
    header, rows = split_header(read_rows(path), lambda row: False, columns)
    titles = [cell.lower() for cell in header.cells] if header else []
    if not set(columns) <= set(titles):
        raise CtxError(f"{path} needs a header with the columns: {', '.join(columns)}.")
    return [{title: row.cell(column) for column, title in enumerate(titles)} for row in rows]


def _program(actions: str, turns: str) -> Program:
    strokes = []
    for action, turn in zip(actions.lower().split(","), turns.upper().split("--"), strict=True):
        drawn = re.fullmatch(r"line_([^_]+)|arc_([^_]+)_([^_]+)", action.strip())
        turned = re.fullmatch(r"([LR])(.+)", turn.strip())
        if not drawn or not turned:
            raise ValueError(action)
        angle = float(turned[2]) * (1 if turned[1] == "L" else -1)
        stroke = Stroke(angle, float(drawn[1] or drawn[2]), float(drawn[3] or 0))
        if not (math.isfinite(angle) and 0 < stroke.size <= 100 and abs(stroke.sweep) <= 360):
            raise ValueError(action)
        strokes.append(stroke)
    return tuple(strokes)
