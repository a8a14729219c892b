"""The contract of a trainer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from ctx_core.backbones import Backbone
from ctx_core.datasets import Classes, Dataset, ReadOptions, read_dataset
from ctx_core.errors import CtxError, unknown_name
from ctx_core.resolve.models import Model, Run
from ctx_core.results import Report
from ctx_core.runtime import Runtime

Settings = TypeVar("Settings")


@dataclass
class Job(Generic[Settings]):
    """What a trainer is asked to do."""

    settings: Settings
    preset: str
    data: Path | Dataset | None  # None asks for the trainer's built-in example
    options: ReadOptions
    backbone: str | Backbone | None  # for `load_backbone` or `with_features`
    runtime: Runtime
    run: Run

    def dataset(self, with_test: bool = False) -> Dataset:
        """The data. The test split of labelled images is given only to a trainer that asks, and so knows to spare it.

        Unless the trainer calls `run.record_used`, the run has used every image outside the test splits.
        """
        if self.data is None:
            raise CtxError("This trainer has no built-in example. Give it `data`.")
        dataset = read_dataset(self.data, self.options)
        return dataset.without_test() if isinstance(dataset.layout, Classes) and not with_test else dataset


class Trainer(ABC, Generic[Settings]):
    """Trains runs, and loads them again."""

    settings: type[Settings]  # a dataclass, whose defaults are the preset "default"
    presets: Mapping[str, Mapping[str, Any]] = {}

    def preset(self, name: str, data: Path | Dataset | None, backbone: str | None) -> Mapping[str, Any]:
        """The settings that a preset changes. Override it where a recipe depends on the data or the backbone."""
        presets = {"default": {}, **self.presets}
        if name not in presets:
            raise unknown_name("`preset`", name, presets)
        return presets[name]

    @abstractmethod
    def train(self, job: Job[Settings]) -> Report:
        """Trains, calls `job.run.save_model`, and reports on held-out data. Torch is already seeded."""

    @abstractmethod
    def load(self, run: Run, runtime: Runtime) -> Model:
        """The model of a finished run, on `runtime.device`. Errors from a damaged run are reported by the caller."""
