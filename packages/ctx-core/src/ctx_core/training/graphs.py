"""Replays a whole training step as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

import ctx_ops

WARM_UP_STEPS = 3


def can_capture(device: torch.device) -> bool:
    """Without kernels for this card, `ctx_ops` falls back on code that reads the device, which no graph may do."""
    return device.type == "cuda" and ctx_ops.has_kernels(torch.empty(0, dtype=torch.float32, device=device))


class GraphedStep:
    """Takes its first steps eagerly, so that libraries and optimiser state are set up, then records and replays."""

    def __init__(self, take_step: Callable[[int], Tensor]) -> None:
        self.take_step, self.taken = take_step, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, step: int) -> Tensor:
        self.taken += 1
        if self.taken <= WARM_UP_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                loss = self.take_step(step)
            torch.cuda.current_stream().wait_stream(self.stream)
            return loss
        if self.taken == WARM_UP_STEPS + 1:
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.loss = self.take_step(step)
        self.graph.replay()
        return self.loss
