"""A zero-shot run's results as plain data."""

from dataclasses import replace
from typing import Any

from ctx_core import Report
from ctx_core.results import Cell, Estimate, Plot, Table
from ctx_logic.zeroshot.data import ZeroShotData
from ctx_logic.zeroshot.metrics import Metrics
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.search import Choice, Learned

METRICS = ["zsl", "seen", "unseen", "harmonic", "ausuc"]
JSON_KEYS = {"prototype_spread": "trust", "prior_weight": "loyalty"}  # what `chosen` calls these settings
SENSES = "To correct a sense, give a WordNet root, or write the hierarchy as a table."
POOLS = {
    None: "Inductive: no unlabelled image was used.",
    "unseen": "Transductive: the pool was the test images of the unseen classes.",
    "mixed": "Transductive: the pool was all test images, seen and unseen.",
    "own": "Transductive: the pool was your own unlabelled images.",
}


def measure(data: ZeroShotData, predictor: ZeroShotPredictor) -> Metrics:
    """The only use of the unseen classes' labels."""
    return Metrics.of(predictor.scores(data.test), data.test_labels, data.train.unseen)


def measure_both_ways(data: ZeroShotData, learned: Learned) -> dict[str, Metrics]:
    """With calibrated stacking and without it, whichever the model itself does."""
    shifts = {"calibrated": learned.shift, "uncalibrated": 0.0}
    return {name: measure(data, replace(learned.predictor, shift=shift)) for name, shift in shifts.items()}


def metric_cells(metrics: Metrics) -> list[Cell]:
    """The figures of `METRICS`. Those that are means over classes carry an interval."""
    intervals = metrics.ci95()
    return [
        value if value is None or (ci95 := intervals.get(name)) is None else Estimate(value, ci95)
        for name, value in metrics.summary().items()
    ]


def zero_shot_report(name: str, data: ZeroShotData, learned: Learned) -> Report:
    metrics, both = measure(data, learned.predictor), measure_both_ways(data, learned)
    models, chosen = {name: metrics}, {JSON_KEYS.get(key, key): value for key, value in learned.choice.items()}
    summary: dict[str, Any] = {**metrics.summary(), "pool": data.pool, "unseen_share": learned.unseen_share}
    summary |= {"ci95": metrics.ci95(), "chosen": chosen | {"shift": learned.predictor.shift}}
    summary["validation"] = learned.validation
    summary |= {way: each.summary() for way, each in both.items()}
    if data.text is not None:
        alone = Metrics.of(data.test.text, data.test_labels, data.train.unseen)
        models[f"{data.backbone['name']} alone"], summary["backbone_alone"] = alone, alone.summary()
    curves = {model: each.curve.points() for model, each in models.items() if each.curve}
    summary["curve"] = curves.get(name, [])

    classes = _class_table(data, metrics)
    senses = Table("WordNet senses", ["class", "entry", "sense", "meaning"], [[*s] for s in data.senses], SENSES)
    rules = Table("Rules, on the test images", ["rule", "formula", "satisfaction"], learned.satisfaction)
    summary["classes"] = _records(classes)
    if data.senses:
        summary["senses"] = [sense._asdict() for sense in data.senses]
    summary["rules"] = _records(rules)
    rows: list[list[Cell]] = [[model, *metric_cells(each)] for model, each in models.items()]
    other = "uncalibrated" if learned.predictor.shift else "calibrated"
    rows.insert(1, [f"{name}, {other}", *metric_cells(both[other])])
    accuracy = Table("Zero-shot accuracy", ["model", *METRICS], rows, _note(data.pool, learned.unseen_share, chosen))
    plots = [Plot("Seen against unseen accuracy", "unseen", "seen", {m: [*each] for m, each in curves.items()})]
    tables = [table for table in (classes, senses, rules, accuracy) if table.rows]
    return Report(summary, tables, plots if curves else [], skipped=data.skipped)


def _records(table: Table) -> list[dict[str, Cell]]:
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def _class_table(data: ZeroShotData, metrics: Metrics) -> Table:
    figures = [each.tolist() for each in (data.train.unseen, metrics.counts, metrics.among_all, metrics.among_unseen)]
    rows: list[list[Cell]] = [
        [name, "unseen" if unseen else "seen", count, accuracy if count else None, zsl if count and unseen else None]
        for name, unseen, count, accuracy, zsl in zip(data.train.knowledge.classes, *figures, strict=True)
    ]
    rows.sort(key=lambda row: row[1] == "unseen")
    return Table("Classes", ["class", "kind", "images", "accuracy", "zsl"], rows)


def _note(pool: str | None, unseen_share: float | None, chosen: Choice) -> str:
    share = f" It was taken to be {unseen_share:.0%} unseen." if pool in ("mixed", "own") else ""
    settings = ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in chosen.items())
    return f"{POOLS[pool]}{share} Intervals are 95%, over classes. Settings: {settings}."
