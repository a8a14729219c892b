"""Training a run, and loading one."""

import itertools
import logging
import os
from pathlib import Path
from typing import Any

import torch

from ctx_core import distributed
from ctx_core.backbones import Backbone
from ctx_core.datasets import ReadOptions
from ctx_core.datasets.base import Dataset
from ctx_core.datasets.inputs import Data, as_dataset
from ctx_core.errors import CtxError
from ctx_core.registry import plugins
from ctx_core.resolve.models import Run, load_backbone
from ctx_core.results import Report
from ctx_core.runtime import Runtime
from ctx_core.storage import reading
from ctx_core.storage.runs import RESULTS, is_run
from ctx_core.training.settings import as_json, make_settings
from ctx_core.training.trainer import Job, Trainer

log = logging.getLogger(__name__)


def train(
    plugin: str | None = None,
    data: Data | None = None,
    *,
    backbone: str | Path | Backbone | None = None,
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
        raise CtxError("`resume` needs `out`, the run to continue.")
    source = data if data is None or isinstance(data, str | os.PathLike) else as_dataset(data)
    in_memory = source if isinstance(source, Dataset) else None
    name = load_backbone(backbone).name if isinstance(backbone, Backbone) else backbone and str(backbone)
    given = {
        "trainer": plugin,
        "preset": preset,
        "data": os.path.abspath(source) if isinstance(source, str | os.PathLike) else None,
        "in_memory": True if in_memory else None,
        "options": as_json(options) if options != ReadOptions() else None,
        "backbone": os.path.abspath(name) if name and not plugins().has("backbone", name) and is_run(name) else name,
    }
    started = distributed.from_first_rank(_started(Path(out)) if out and resume else None)
    run = _continue(started, given, settings) if started else _begin(out, given, settings, in_memory)
    if run.recipe.get("in_memory") and not in_memory:
        raise CtxError(f"{run.path} was started on data from memory. Give the same `data` to resume it.")
    run.given = in_memory
    with run:
        with reading(run.path, "run"):
            recipe = run.recipe
            trainer: Trainer[Any] = plugins().create("trainer", recipe["trainer"])
            chosen, options = make_settings(trainer.settings, recipe["settings"]), ReadOptions(**recipe["options"])
            encoder = backbone if isinstance(backbone, Backbone) else recipe["backbone"]
            read = Path(recipe["data"]) if recipe["data"] else in_memory
            job = Job(chosen, recipe["preset"], read, options, encoder, runtime, run)
        with torch.random.fork_rng([runtime.device] if runtime.device.type == "cuda" else []):
            torch.manual_seed(recipe["settings"].get("seed", 0))
            report = trainer.train(job)
        report.summary["run"] = str(run.path)
        run.finish(report.to_json())
    return report


def _started(path: Path) -> Run | None:
    if (path / RESULTS).exists():
        raise CtxError(f"{path} has finished training, and its results are in {path / RESULTS}.")
    return Run.open(path) if is_run(path) else None


def _begin(out: str | Path | None, given: dict[str, Any], settings: dict[str, Any], data: Dataset | None) -> Run:
    if not given["trainer"]:
        raise CtxError(f"Name a trainer with `plugin`: {', '.join(plugins().names('trainer'))}.")
    trainer: Trainer[Any] = plugins().create("trainer", given["trainer"])
    recipe = given | {"preset": given["preset"] or "default", "options": given["options"] or as_json(ReadOptions())}
    preset = trainer.preset(recipe["preset"], Path(given["data"]) if given["data"] else data, given["backbone"])
    recipe["settings"] = as_json(make_settings(trainer.settings, {**preset, **settings}))
    if out is None:
        names = (Path("runs", given["trainer"] + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
        out = distributed.from_first_rank(next(name for name in names if not name.exists()))
    return Run.new(Path(out), recipe)


def _continue(run: Run, given: dict[str, Any], settings: dict[str, Any]) -> Run:
    with reading(run.path, "run"):
        recipe = run.recipe | {"options": as_json(ReadOptions(**run.recipe["options"]))}
        chosen = make_settings(plugins().create("trainer", recipe["trainer"]).settings, recipe["settings"] | settings)
    arguments = {"trainer": "plugin", "in_memory": "data"}
    pairs = [(arguments.get(name, name), recipe.get(name), value) for name, value in given.items()]
    pairs += [(name, recipe["settings"].get(name), as_json(chosen)[name]) for name in settings]
    for name, stored, value in pairs:
        if value is not None and value != stored:
            raise CtxError(f"{run.path} was started with `{name}` {stored}, not {value}. Leave it out to resume.")
    log.info("Resuming %s", run.path)
    return run
