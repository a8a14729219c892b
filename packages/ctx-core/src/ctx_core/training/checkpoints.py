"""The state that a resumed run needs. Batches are seeded by step, so no random state is kept."""

from collections import defaultdict
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from ctx_core.resolve.models import Run
from ctx_core.storage import reading
from ctx_core.storage.runs import CHECKPOINT


def save(run: Run, model: nn.Module, optimizer: Optimizer, step: int) -> None:
    tensors = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    plain: dict[str, Any] = {}
    for index, state in optimizer.state_dict()["state"].items():
        for name, value in state.items():
            (tensors if isinstance(value, Tensor) else plain)[f"optimizer.{index}.{name}"] = value
    run.save_checkpoint(tensors, {"step": step, "plain": plain})


def restore(run: Run, model: nn.Module, optimizer: Optimizer) -> int:
    """Loads the checkpoint, if there is one, and returns how many steps it had taken."""
    if (checkpoint := run.read_checkpoint()) is None:
        return 0
    tensors, info = checkpoint
    with reading(run.path / CHECKPOINT, "checkpoint"):
        weights: dict[str, Tensor] = {}
        state: dict[int, dict[str, Any]] = defaultdict(dict)
        for key, value in (tensors | info["plain"]).items():
            owner, _, name = key.partition(".")
            if owner == "model":
                weights[name] = value
            else:
                index, _, name = name.partition(".")
                state[int(index)][name] = value
        model.load_state_dict(weights)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return int(info["step"])
