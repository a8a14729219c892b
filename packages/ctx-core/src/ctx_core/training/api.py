"""Training a run, and loading one."""

import itertools
import logging
import os
from pathlib import Path
from typing import Any

import torch

from ctx_core import distributed
from ctx_core.datasets import ReadOptions
from ctx_core.errors import CtxError
from ctx_core.registry import plugins
from ctx_core.results import Report
from ctx_core.runtime import Runtime
from ctx_core.storage import reading
from ctx_core.training.runs import RESULTS, Run, is_run
from ctx_core.training.settings import as_json, flag, make_settings
from ctx_core.training.trainer import Job, Model, Trainer

log = logging.getLogger(__name__)


def train(
    plugin: str | None = None,
    data: str | Path | None = None,
    *,
    backbone: str | Path | None = None,
    preset: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    options: ReadOptions | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> Report:
    """Trains with the named trainer into the folder `out`. Further keywords are that trainer's settings.

    `resume` continues the run in `out` with its own recipe, or starts it if it is not there yet.
    """
    runtime = Runtime.choose(device, precision)
    if resume and out is None:
        raise CtxError("--resume needs --out, the run to continue.")
    if backbone and str(backbone) not in plugins().names("backbone") and is_run(backbone):
        backbone = os.path.abspath(backbone)
    given = {
        "trainer": plugin,
        "preset": preset,
        "data": data and os.path.abspath(data),
        "options": as_json(options) if options != ReadOptions() else None,
        "backbone": backbone and str(backbone),
    }
    started = distributed.from_first_rank(_started(Path(out)) if out and resume else None)
    run = _continue(started, given, settings) if started else _begin(out, given, settings)
    with run:
        with reading(run.path, "run"):
            recipe = run.recipe
            trainer: Trainer[Any] = plugins().create("trainer", recipe["trainer"])
            chosen, options = make_settings(trainer.settings, recipe["settings"]), ReadOptions(**recipe["options"])
            data = Path(recipe["data"]) if recipe["data"] else None
            job = Job(chosen, recipe["preset"], data, options, recipe["backbone"], runtime, run)
        with torch.random.fork_rng([runtime.device] if runtime.device.type == "cuda" else []):
            torch.manual_seed(getattr(chosen, "seed", 0))
            report = trainer.train(job)
        report.summary["run"] = str(run.path)
        run.finish(report.to_json())
    return report


def load_run(path: str | Path, *, device: str = "auto", precision: str = "auto") -> Model:
    run, runtime = Run.open(path), Runtime.choose(device, precision)
    trainer: Trainer[Any] = plugins().create("trainer", run.recipe["trainer"])
    with reading(run.path, "run"):
        return trainer.load(run, runtime)


def _started(path: Path) -> Run | None:
    if (path / RESULTS).exists():
        raise CtxError(f"{path} has finished training, and its results are in {path / RESULTS}.")
    return Run.open(path) if is_run(path) else None


def _begin(out: str | Path | None, given: dict[str, Any], settings: dict[str, Any]) -> Run:
    if not given["trainer"]:
        raise CtxError(f"Name a trainer with --plugin: {', '.join(plugins().names('trainer'))}.")
    trainer: Trainer[Any] = plugins().create("trainer", given["trainer"])
    recipe = given | {"preset": given["preset"] or "default", "options": given["options"] or as_json(ReadOptions())}
    preset = trainer.preset(recipe["preset"], given["data"] and Path(given["data"]), given["backbone"])
    recipe["settings"] = as_json(make_settings(trainer.settings, {**preset, **settings}))
    if out is None:
        names = (Path("runs", given["trainer"] + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
        out = distributed.from_first_rank(next(name for name in names if not name.exists()))
    return Run.new(Path(out), recipe)


def _continue(run: Run, given: dict[str, Any], settings: dict[str, Any]) -> Run:
    with reading(run.path, "run"):
        stored = run.recipe | run.recipe["settings"]
    chosen = make_settings(
        plugins().create("trainer", run.recipe["trainer"]).settings, run.recipe["settings"] | settings
    )
    for name, value in (given | {name: as_json(getattr(chosen, name)) for name in settings}).items():
        if value is not None and value != stored.get(name):
            what = {"trainer": "--plugin", "data": "DATA", "options": "the options"}.get(name, flag(name))
            raise CtxError(
                f"{run.path} was started with {what} {stored.get(name)}, not {value}. Leave it out to resume."
            )
    log.info("Resuming %s", run.path)
    return run
