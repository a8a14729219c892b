"""An evaluation as a paper's table: a line for each classifier, and a column for each condition."""

import re
from collections import defaultdict

from ctx_cli.render.status import printable
from ctx_core import Evaluation
from ctx_core.evaluation import Row

HEADER = "% Written by ctx. It needs \\usepackage{booktabs}.\n"
COMMANDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}
ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # which a line break or a rule before them would take as its own
    | {mark: f"\\{command}{{}}" for mark, command in COMMANDS.items()}
)


def escaped(text: object) -> str:
    """Text that TeX prints as it is: no commands, no new paragraph, and no ligatures of marks."""
    return re.sub(r"([-!?`',])(?=[-`',])", r"\1{}", " ".join(printable(str(text)).split()).translate(ESCAPES))


def latex_table(evaluation: Evaluation) -> str:
    rows = evaluation.rows
    rows = rows if len({row.split for row in rows}) > 2 else [row for row in rows if row.split == "mean"]
    labels = [[f"{evaluation.shots_of(r)}-shot", f"{r.flip} flipped", r.split] for r in rows]
    varying = [part for part, values in enumerate(zip(*labels, strict=True)) if len(set(values)) > 1] or [0]
    columns: dict[str, dict[tuple[str, str], Row]] = defaultdict(dict)
    for row, label in zip(rows, labels, strict=True):
        columns[", ".join(label[part] for part in varying)][row.classifier, row.norm] = row

    body = []
    for line in dict.fromkeys((row.classifier, row.norm) for row in rows):
        cells = (_cell(column[line], max(row.accuracy for row in column.values())) for column in columns.values())
        body.append(" & ".join([*map(escaped, line), *cells]) + r" \\")
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{Accuracy. {escaped(evaluation.note())} The highest of each column is bold.}}",
        rf"\begin{{tabular}}{{ll{'c' * len(columns)}}}",
        r"\toprule",
        " & ".join(["Classifier", "Norm", *map(escaped, columns)]) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return HEADER + "\n".join(lines) + "\n"


def _cell(row: Row, highest: float) -> str:
    value = rf"\mathbf{{{row.accuracy:.1f}}}" if row.accuracy == highest else f"{row.accuracy:.1f}"
    return rf"${value} \pm {row.ci95:.1f}$"
