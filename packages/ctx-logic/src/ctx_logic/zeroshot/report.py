"""A zero-shot run's results as plain data."""

from typing import Any

from torch import Tensor

from ctx_core import Report
from ctx_core.results import Cell, Estimate, Plot, Table
from ctx_logic.zeroshot.data import ZeroShotData, pool_name
from ctx_logic.zeroshot.learners import Learned, satisfaction
from ctx_logic.zeroshot.metrics import Metrics
from ctx_logic.zeroshot.settings import CsnlSettings

METRICS = ["zsl", "seen", "unseen", "harmonic", "ausuc"]
POOLS = {
    None: "Inductive: no unlabelled image was used.",
    "unseen": "Transductive: the pool was the test images of the unseen classes.",
    "mixed": "Transductive: the pool was all test images, seen and unseen.",
    "own": "Transductive: the pool was `unlabelled`.",
}


def measure(data: ZeroShotData, learned: Learned) -> Metrics:
    """The only use of the unseen classes' labels."""
    problem = data.problem
    scores = learned.scorer.scores(data.test, len(problem.seen)) - learned.shift * problem.seen
    return Metrics.of(scores, data.test_labels, problem.unseen)


def metric_cells(metrics: Metrics) -> list[Cell]:
    """The figures of `METRICS`. Those that are means over classes carry an interval."""
    intervals = {name: _ci95(accuracies) for name, accuracies in metrics.by_class().items()}
    return [
        value if value is None or (ci95 := intervals.get(name)) is None else Estimate(value, ci95)
        for name, value in metrics.summary().items()
    ]


def _ci95(accuracies: Tensor) -> float | None:
    return 1.96 * float(accuracies.std()) / len(accuracies) ** 0.5 if len(accuracies) > 1 else None


def zero_shot_report(name: str, data: ZeroShotData, learned: Learned, settings: CsnlSettings) -> Report:
    metrics = measure(data, learned)
    models = {name: metrics}
    summary: dict[str, Any] = {**metrics.summary(), "pool": pool_name(settings), "unseen_share": learned.unseen_share}
    summary |= {"ci95": {metric: _ci95(accuracies) for metric, accuracies in metrics.by_class().items()}}
    summary |= {"chosen": learned.choice | {"shift": learned.shift}, "validation": learned.validation}
    if data.text is not None:
        alone = models[f"{data.backbone['name']} alone"] = Metrics.of(
            data.test.text, data.test_labels, data.problem.unseen
        )
        summary["backbone_alone"] = alone.summary()
    curves = {model: each.curve.points() for model, each in models.items() if each.curve}
    summary["curve"] = curves.get(name, [])

    classes = _class_table(data, metrics)
    summary["classes"] = [dict(zip(classes.columns, row, strict=True)) for row in classes.rows]
    report = Report(summary, [classes], skipped=data.skipped)
    if data.senses:
        summary["senses"] = [sense._asdict() for sense in data.senses]
        rows: list[list[Cell]] = [list(sense) for sense in data.senses]
        note = "Correct a wrong sense with `wordnet_root`, or write the hierarchy as a table."
        report.tables.append(Table("WordNet senses", ["class", "entry", "sense", "meaning"], rows, note))
    satisfied = zip(learned.rules, satisfaction(data.problem, learned, data.test, settings), strict=True)
    rows = [
        [rule.name, str(loss.formula), p] for rule, each in satisfied for loss, p in zip(rule.losses, each, strict=True)
    ]
    summary["rules"] = [dict(zip(("rule", "formula", "satisfaction"), row, strict=True)) for row in rows]
    if rows:
        report.tables.append(Table("Rules, on the test images", ["rule", "formula", "satisfaction"], rows))
    rows = [[model, *metric_cells(each)] for model, each in models.items()]
    report.tables.append(Table("Zero-shot accuracy", ["model", *METRICS], rows, _note(learned, settings)))
    if curves:
        series: dict[str, list[tuple[float, float | Estimate]]] = {model: [*points] for model, points in curves.items()}
        report.plots.append(Plot("Seen against unseen accuracy", "unseen", "seen", series))
    return report


def _class_table(data: ZeroShotData, metrics: Metrics) -> Table:
    figures = (metrics.unseen_classes, metrics.counts, metrics.among_all, metrics.among_unseen)
    rows: list[list[Cell]] = [
        [name, "unseen" if unseen else "seen", count, accuracy if count else None, zsl if count and unseen else None]
        for name, unseen, count, accuracy, zsl in zip(
            data.problem.knowledge.classes, *(figure.tolist() for figure in figures), strict=True
        )
    ]
    rows.sort(key=lambda row: row[1] == "unseen")
    return Table("Classes", ["class", "kind", "images", "accuracy", "zsl"], rows)


def _note(learned: Learned, settings: CsnlSettings) -> str:
    pool = POOLS[pool_name(settings)]
    if pool_name(settings) in ("mixed", "own"):
        pool += f" It was taken to be {learned.unseen_share:.0%} unseen."
    chosen = ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in learned.choice.items())
    return f"{pool} Intervals are 95%, over classes. Settings: {chosen}."
