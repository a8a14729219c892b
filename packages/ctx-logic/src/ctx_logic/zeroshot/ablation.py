"""The ablations and sweeps of CSNL's paper, on one reading of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ctx_core import Backbone, CtxError, ReadOptions, Report, Runtime, progress
from ctx_core.datasets import Data
from ctx_core.errors import unknown_name
from ctx_core.results import Cell, Estimate, Plot, Table
from ctx_core.training import make_settings
from ctx_logic.zeroshot.csnl import CsnlLearner, load_rules
from ctx_logic.zeroshot.metrics import half_width
from ctx_logic.zeroshot.report import METRICS, POOLS, measure, measure_both_ways, metric_cells
from ctx_logic.zeroshot.search import Learned
from ctx_logic.zeroshot.settings import CsnlSettings, weight_setting
from ctx_logic.zeroshot.trainers import CsnlTrainer
from ctx_logic.zeroshot.training_set import TrainingSet

STUDIES = ("rules", "loss", "margin", "weights")
MARGINS = (0.0, 2.0, 4.0, 8.0, 12.0)
WEIGHTS = (0.01, 0.1, 1.0, 10.0)
FALL_SHARES = (0.0, 0.25, 0.5, 1.0)  # of training, over which the margin falls


class Variant(NamedTuple):
    study: str
    name: str
    changes: dict[str, Any]
    only: list[str] | None = None  # the rules that it keeps, if not all
    swept: tuple[str, float] | None = None


NO_RULE = Variant("rules", "no rule", {}, only=[])


def ablate(
    data: Data | None = None,
    *,
    studies: Sequence[str] = STUDIES,
    backbone: str | Backbone | None = None,
    preset: str = "default",
    options: ReadOptions | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> Report:
    """Trains `csnl` with one thing changed at a time, and stores nothing. Further keywords are its settings."""
    if unknown := [study for study in studies if study not in STUDIES]:
        raise unknown_name("study", unknown[0], STUDIES)
    trainer, runtime = CsnlTrainer(), Runtime.choose(device, precision)
    full = make_settings(CsnlSettings, {**trainer.preset(preset, None, None), **settings})
    loaded = trainer.read(data, options, backbone, full, runtime)
    train = loaded.train
    if not (rules := [rule.name for rule in load_rules(train.knowledge, full)]):
        raise CtxError("There is no rule to ablate. Give `hierarchy`, `attributes` or `rules`.")
    variants = [variant for variant in _variants(full, rules, train) if variant.study in studies]
    unchanged, other = Variant("rules", "", _loss_only(full)), "uncalibrated" if full.calibrate else "calibrated"
    known: dict[str, Learned] = {}

    def learn(variant: Variant) -> Learned:
        changed = replace(full, **variant.changes)
        if (key := repr((changed, variant.only))) not in known:
            every = load_rules(train.knowledge, changed)
            used = [rule for rule in every if variant.only is None or rule.name in variant.only]
            # The other studies keep what validation chose for the rules as losses only.
            tuned = variant.study == "rules" or variant.changes == unchanged.changes
            kept = None if tuned else learn(unchanged).choice
            known[key] = CsnlLearner(train, changed, runtime, used).learn(kept=kept)
        return known[key]

    report = Report({"pool": loaded.pool, "rows": []}, skipped=loaded.skipped)
    rows: list[list[Cell]] = []
    sweeps: dict[str, dict[str, list[tuple[float, float | Estimate]]]] = {}
    with progress.track("Ablating", len(variants)) as advance:
        for variant in variants:
            learned, reference = learn(variant), learn(NO_RULE if variant.study == "rules" else unchanged)
            metrics, validation = measure(loaded, learned.predictor), learned.validation["zsl"]
            gains = metrics.by_class()["zsl"] - measure(loaded, reference.predictor).by_class()["zsl"]
            gain, ci95 = float(gains.mean()) if len(gains) else None, half_width(gains)
            both = {way: each.summary() for way, each in measure_both_ways(loaded, learned).items()}
            figures = metrics.summary() | {"gain": gain, "gain_ci95": ci95, "validation_zsl": validation}
            report.summary["rows"].append({"study": variant.study, "variant": variant.name, **figures, **both})
            shown = gain if gain is None or ci95 is None else Estimate(gain, ci95)
            cells = [*metric_cells(metrics), both[other]["harmonic"], shown, validation]
            rows.append([variant.study, variant.name, *cells])
            for series in ("zsl", "validation_zsl"):
                if variant.swept and (figure := figures[series]) is not None:
                    sweeps.setdefault(variant.swept[0], {}).setdefault(series, []).append((variant.swept[1], figure))
            advance(1)
    note = (
        f"{POOLS[loaded.pool]} Each row of the rules study is tuned on its own, and its gain is over 'no rule'. The "
        "other studies change one setting of all rules as losses only, and their gain is over that. Gains are in zsl, "
        "paired over classes. Choose by the last column: the others use the test labels."
    )
    columns = ["study", "variant", *METRICS, f"harmonic, {other}", "gain", "validation zsl"]
    report.tables.append(Table("Ablations", columns, rows, note))
    report.plots += [Plot(f"Sweep of {name}", name, "accuracy", series) for name, series in sweeps.items()]
    return report


def _loss_only(full: CsnlSettings) -> dict[str, Any]:
    """The changes after which the start knows nothing of the rules or the pool, so that the losses' effects show."""
    return {} if full.start == "random" else {"rule_prior": False, "cluster": False}


def _variants(full: CsnlSettings, rules: list[str], train: TrainingSet) -> Iterator[Variant]:
    transductive, epochs = train.pool is not None, full.steps * full.batch_size / len(train.images)
    base = _loss_only(full)
    yield NO_RULE
    for name in rules if len(rules) > 1 else ():
        yield Variant("rules", f"{name} rule", {}, only=[name])
    yield Variant("rules", "all rules", {})
    if full.start == "closed-form":
        yield Variant("rules", "rules as priors only", {"steps": 0})
        yield Variant("rules", "rules as losses only", base)
        if transductive and full.cluster:
            yield Variant("rules", "no joint naming", {"joint_naming": False})
            yield Variant("rules", "no rule, no clustering", base, only=[])

    yield Variant("loss", "unchanged", base)
    yield Variant("loss", "concept-level membership", base | {"membership": "concept"})
    yield Variant("loss", "implies, not iff", base | {"both_ways": False})
    yield Variant("loss", "no margin", base | {"margin_start": 0.0, "margin_stop": 0.0})
    if transductive:
        yield Variant("loss", "no rule on the pool", base | {"pool_rule_weight": 0.0})

    falls = tuple(round(share * epochs, 2) for share in FALL_SHARES)
    margins = {"margin_start": MARGINS, "margin_stop": MARGINS, "margin_epochs": falls}
    weights = [*dict.fromkeys(map(weight_setting, rules))] + ["pool_rule_weight", "bias_weight"] * transductive
    for setting, values in {**margins, **dict.fromkeys(weights, WEIGHTS)}.items():
        study, label = "margin" if setting in margins else "weights", setting.replace("_", " ")
        for value in values:
            yield Variant(study, f"{label} {value:g}", base | {setting: value}, swept=(label, value))
