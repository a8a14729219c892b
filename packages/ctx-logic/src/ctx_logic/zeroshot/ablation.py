"""The paper's ablations and sweeps, on one reading of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ctx_core import CtxError, ReadOptions, Report, Runtime, progress
from ctx_core.errors import unknown_name
from ctx_core.results import Cell, Estimate, Plot, Table
from ctx_core.training import make_settings
from ctx_logic.zeroshot.data import pool_name
from ctx_logic.zeroshot.learners import EmbeddingLearner, Learned
from ctx_logic.zeroshot.problem import validation_folds
from ctx_logic.zeroshot.report import METRICS, POOLS, measure, metric_cells
from ctx_logic.zeroshot.settings import CsnlSettings
from ctx_logic.zeroshot.trainers import NO_RULES, CsnlTrainer, read_data

STUDIES = ("rules", "loss", "margin", "weights")
MARGINS = (0.0, 2.0, 4.0, 8.0, 12.0)
WEIGHTS = (0.01, 0.1, 1.0, 10.0)
FALL_SHARES = (0.0, 0.25, 0.5, 1.0)  # of training, over which the margin falls
LOSS_ONLY = {"rule_prior": False, "cluster": False}  # the start then knows nothing, so the losses' effects show


class Variant(NamedTuple):
    study: str
    name: str
    changes: dict[str, Any]
    retuned: bool = False  # or else it keeps what validation chose for the rules as losses only
    swept: tuple[str, float] | None = None


def ablate(
    data: str | Path | None = None,
    *,
    studies: Sequence[str] = STUDIES,
    backbone: str | None = None,
    preset: str = "default",
    options: ReadOptions | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> Report:
    """Trains `csnl` with one thing changed at a time, and stores nothing. Further keywords are its settings."""
    if unknown := [study for study in studies if study not in STUDIES]:
        raise unknown_name("`study`", unknown[0], STUDIES)
    trainer, runtime, path = CsnlTrainer(), Runtime.choose(device, precision), Path(data) if data else None
    full = trainer.complete(make_settings(CsnlSettings, {**trainer.preset(preset, path, backbone), **settings}))
    loaded = read_data(path, options or ReadOptions(), backbone, full, runtime)
    problem = loaded.posed(full)
    folds = validation_folds(problem, full.seed)
    rules = [rule.name for rule in EmbeddingLearner(problem, folds, full, runtime).rules]
    if not rules:
        raise CtxError("There is no rule to ablate. Give `hierarchy`, `attributes` or `rules`.")
    epochs = full.steps * full.batch_size / len(problem.images)
    variants = [variant for variant in _variants(full, rules, epochs) if variant.study in studies]

    tuned: dict[str, Learned] = {}

    def learn(variant: Variant) -> Learned:
        learner = EmbeddingLearner(problem, folds, replace(full, **variant.changes), runtime)
        if not variant.retuned:
            return learner.learn(choice=learn(Variant("", "", LOSS_ONLY, retuned=True)).choice)
        if (key := repr(learner.settings)) not in tuned:
            tuned[key] = learner.learn()
        return tuned[key]

    report = Report({"pool": pool_name(full), "rows": []}, skipped=loaded.skipped)
    rows: list[list[Cell]] = []
    sweeps: dict[str, dict[str, list[tuple[float, float | Estimate]]]] = {}
    with progress.track("Ablating", len(variants)) as advance:
        for variant in variants:
            learned = learn(variant)
            metrics, validation = measure(loaded, learned), learned.validation["zsl"]
            figures = metrics.summary() | {"validation_zsl": validation}
            report.summary["rows"].append({"study": variant.study, "variant": variant.name, **figures})
            rows.append([variant.study, variant.name, *metric_cells(metrics), validation])
            for series in ("zsl", "validation_zsl"):
                if variant.swept and (figure := figures[series]) is not None:
                    sweeps.setdefault(variant.swept[0], {}).setdefault(series, []).append((variant.swept[1], figure))
            advance(1)
    note = (
        f"{POOLS[pool_name(full)]} Each row of the rules study is tuned on its own. The other studies change one "
        "setting of 'rules as losses only'. Choose by the last column: the others use the test labels."
    )
    report.tables.append(Table("Ablations", ["study", "variant", *METRICS, "validation zsl"], rows, note))
    report.plots += [Plot(f"Sweep of {name}", name, "accuracy", series) for name, series in sweeps.items()]
    return report


def _variants(full: CsnlSettings, rules: list[str], epochs: float) -> Iterator[Variant]:
    built_in = [name for name in rules if name in ("hypernym", "attribute")]
    yield Variant("rules", "no rule", NO_RULES, retuned=True)
    for name in built_in if len(rules) > 1 else ():
        kept = {f"{name}_weight": getattr(full, f"{name}_weight")}
        yield Variant("rules", f"{name} rule", NO_RULES | kept, retuned=True)
    yield Variant("rules", "all rules", {}, retuned=True)
    if full.start == "closed-form":
        yield Variant("rules", "rules as priors only", {"steps": 0}, retuned=True)
        yield Variant("rules", "rules as losses only", LOSS_ONLY, retuned=True)
        if full.transductive and full.cluster:
            yield Variant("rules", "no rule, no clustering", NO_RULES | LOSS_ONLY, retuned=True)

    yield Variant("loss", "unchanged", LOSS_ONLY)
    yield Variant("loss", "concept-level membership", LOSS_ONLY | {"membership": "concept"})
    yield Variant("loss", "implies, not iff", LOSS_ONLY | {"both_ways": False})
    yield Variant("loss", "no margin", LOSS_ONLY | {"margin_start": 0.0, "margin_stop": 0.0})
    if full.transductive:
        yield Variant("loss", "no rule on the pool", LOSS_ONLY | {"pool_rule_weight": 0.0})

    falls = tuple(round(share * epochs, 2) for share in FALL_SHARES)
    sweeps = [
        ("margin", "margin_start", MARGINS),
        ("margin", "margin_stop", MARGINS),
        ("margin", "margin_epochs", falls),
    ]
    weights = [f"{name}_weight" for name in built_in] + ["rule_weight"] * (len(built_in) < len(rules))
    weights += ["pool_rule_weight", "bias_weight"] * full.transductive
    for study, setting, values in [*sweeps, *(("weights", name, WEIGHTS) for name in weights)]:
        label = setting.replace("_", " ")
        for value in values:
            yield Variant(study, f"{label} {value:g}", LOSS_ONLY | {setting: value}, swept=(label, value))
