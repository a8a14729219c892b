"""One training loop, shared by every trainer. A trainer supplies its model, batches and loss."""

from ctx_core.training.loop import Task, fit
from ctx_core.training.runs import Run
from ctx_core.training.settings import LoopSettings, setting
from ctx_core.training.trainer import Job, Labeller, Model, Trainer

__all__ = ["Job", "Labeller", "LoopSettings", "Model", "Run", "Task", "Trainer", "fit", "setting"]
