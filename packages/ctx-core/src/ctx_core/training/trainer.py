"""The contract of a trainer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.classifiers import Classifier
from ctx_core.datasets import Classes, Dataset, ReadOptions, read_dataset
from ctx_core.errors import CtxError, unknown_name
from ctx_core.results import Report
from ctx_core.runtime import Runtime
from ctx_core.training.runs import Run

Settings = TypeVar("Settings")


class Labeller(Protocol):
    """Probabilities [N, K] of fixed classes, from features [N, D]."""

    @property
    def classes(self) -> Sequence[str]: ...

    def __call__(self, features: Tensor, /) -> Tensor: ...


@dataclass
class Model:
    """A loaded run. It has whichever of these parts its trainer trained."""

    backbone: Backbone | None  # makes the features that the rest reads; None if they came from the user's file
    classifier: Classifier | None = None  # few-shot; it is given raw features
    labeller: Labeller | None = None


@dataclass
class Job(Generic[Settings]):
    settings: Settings
    preset: str
    data: Path | None  # None asks for the trainer's built-in example
    options: ReadOptions
    backbone: str | None
    runtime: Runtime
    run: Run

    def dataset(self, with_test: bool = False) -> Dataset:
        """DATA. The test split of labelled images is given only to a trainer that asks, and so knows to spare it.

        Unless the trainer calls `run.record_used`, the run has used every image outside the test splits.
        """
        if self.data is None:
            raise CtxError("This trainer has no built-in example. Give it DATA.")
        dataset = read_dataset(self.data, self.options)
        return dataset.without_test() if isinstance(dataset.layout, Classes) and not with_test else dataset


class Trainer(ABC, Generic[Settings]):
    settings: type[Settings]  # a dataclass, whose defaults are the preset "default"
    presets: Mapping[str, Mapping[str, Any]] = {}

    def preset(self, name: str, data: Path | None, backbone: str | None) -> Mapping[str, Any]:
        """The settings that a preset changes. Override it where a recipe depends on the data or the backbone."""
        presets = {"default": {}, **self.presets}
        if name not in presets:
            raise unknown_name("--preset", name, presets)
        return presets[name]

    @abstractmethod
    def train(self, job: Job[Settings]) -> Report:
        """Trains, calls `job.run.save_model`, and reports on held-out data. Torch is already seeded."""

    @abstractmethod
    def load(self, run: Run, runtime: Runtime) -> Model:
        """The model of a finished run, on `runtime.device`. Errors from a damaged run are reported by the caller."""
