"""The training loop: optimiser, schedule, validation, logs, checkpoints and distribution."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ctx_core import distributed, progress
from ctx_core.errors import CtxError
from ctx_core.resolve.models import Run
from ctx_core.runtime import Runtime, keep_freed_memory
from ctx_core.storage.runs import LOGS
from ctx_core.training import checkpoints
from ctx_core.training.graphs import GraphedStep, can_capture
from ctx_core.training.schedule import one_cycle
from ctx_core.training.settings import LoopSettings

LOG_EVERY = 50
log = logging.getLogger(__name__)


class Task(nn.Module):
    """A model with its batches and its loss. Keep data in non-persistent buffers, which move but are not saved."""

    # True promises fixed shapes, no host synchronization and no use of `step`, so a GPU may replay one recorded step.
    capturable = False

    def batch(self, step: int) -> tuple[Tensor, ...]:
        """The arguments of `forward`. Torch's generators are seeded for each step: draw from them.

        Under `torchrun` every rank draws the same batch and takes its share of each tensor's first dimension.
        """
        raise NotImplementedError

    def forward(self, *batch: Tensor) -> Tensor:
        """The loss, as a mean over the batch. Enter `runtime.autocast()` here where it helps."""
        raise NotImplementedError

    def validate(self) -> dict[str, float]:
        """Figures to log. Called in eval mode and without gradients."""
        return {}

    def optimizer(self, settings: LoopSettings) -> Optimizer:
        """Each group's rate is its peak."""
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        fused = trained[0].device.type in ("cpu", "cuda")
        return torch.optim.AdamW(trained, settings.learning_rate, weight_decay=settings.weight_decay, fused=fused)

    def rate(self, step: int, steps: int) -> float:
        """The share of the peak rate."""
        return one_cycle(step, steps)


def fit(task: Task, settings: LoopSettings, runtime: Runtime, run: Run | None = None) -> None:
    """Trains `task` in place and leaves it in eval mode. Without a `run`, nothing is written or validated."""
    keep_freed_memory()
    optimizer = task.to(runtime.device).train().optimizer(settings)
    first = checkpoints.restore(run, task, optimizer) if run else 0
    take_step = stepper(task, optimizer, settings, runtime)
    validate_at = {settings.steps * (i + 1) // settings.validations for i in range(settings.validations) if run}
    losses, count, saved_at = torch.zeros((), device=runtime.device), 0, time.monotonic()

    with _tensorboard(run, first) as record, progress.track("Training", settings.steps - first) as advance:
        for done in range(first + 1, settings.steps + 1):
            losses += take_step(done - 1)
            count += 1
            advance(1)
            checkpoint_due = time.monotonic() - saved_at >= settings.checkpoint_seconds
            if not (done % LOG_EVERY == 0 or done in validate_at or done == settings.steps or checkpoint_due):
                continue
            loss, count = losses.item() / count, 0
            losses.zero_()
            if not math.isfinite(loss):
                raise CtxError(
                    f"The loss became {loss} by step {done}. Lower `learning_rate` or use `precision='fp32'`."
                )
            record("train", {"loss": loss, "rate": settings.learning_rate * task.rate(done - 1, settings.steps)}, done)
            if done in validate_at:
                with torch.no_grad():
                    figures = task.eval().validate()
                task.train()
                record("validation", figures, done)
                shown = "".join(f", validation {name} {value:.4g}" for name, value in figures.items())
                log.info("Step %d of %d: loss %.4g%s", done, settings.steps, loss, shown)
            if checkpoint_due:
                if run:
                    checkpoints.save(run, task, optimizer, done)
                saved_at = time.monotonic()
    task.eval().zero_grad()


def stepper(task: Task, optimizer: Optimizer, settings: LoopSettings, runtime: Runtime) -> Callable[[int], Tensor]:
    """A function that takes one optimiser step and returns its loss, without waiting for the device."""
    rank, ranks, device = distributed.rank(), distributed.world_size(), runtime.device
    forward: nn.Module = task
    if ranks > 1:
        distributed.connect()
        forward = nn.parallel.DistributedDataParallel(task, broadcast_buffers=False, find_unused_parameters=True)

    def update(step: int) -> Tensor:
        optimizer.zero_grad()
        batch = task.batch(step)
        mine = [part[rank::ranks] if part.ndim else part for part in batch] if ranks > 1 else batch
        if ranks > 1 and len(batch[0]) < ranks:
            raise CtxError(f"A batch of {len(batch[0])} cannot be shared by {ranks} processes. Make it larger.")
        loss = forward(*(part.to(device, non_blocking=device.type == "cuda") for part in mine))
        (loss * (ranks * len(mine[0]) / len(batch[0])) if ranks > 1 else loss).backward()
        optimizer.step()
        return loss.detach()

    peaks = [group["lr"] for group in optimizer.param_groups]
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index or 0])
    graphed = task.capturable and ranks == 1 and can_capture(device)
    if graphed:
        for group in optimizer.param_groups:
            group.update(lr=torch.tensor(group["lr"], device=device), capturable=True)
    run_update = GraphedStep(update) if graphed else update

    def take_step(step: int) -> Tensor:
        for generator in generators:
            generator.manual_seed(step_seed(settings.seed, step))
        for group, peak in zip(optimizer.param_groups, peaks, strict=True):
            rate = peak * task.rate(step, settings.steps)
            group["lr"] = group["lr"].fill_(rate) if graphed else rate
        return run_update(step)

    return take_step


def step_seed(seed: int, step: int) -> int:
    """Runs with neighbouring seeds share no batches. The CPU's generator reads only the low 32 bits."""
    return (seed + 1) * 0x9E3779B9 + step


@contextmanager
def _tensorboard(run: Run | None, first_step: int) -> Iterator[Callable[[str, dict[str, float], int], None]]:
    if run is None or not run.claim():
        yield lambda group, figures, step: None
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(run.path / LOGS, purge_step=first_step + 1 if first_step else None) as writer:

        def record(group: str, figures: dict[str, float], step: int) -> None:
            for name, value in figures.items():
                writer.add_scalar(f"{group}/{name}", value, step)

        yield record
