"""A batch of episodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ctx_core.errors import CtxError


@dataclass
class Episodes:
    """A batch of episodes, as rows of one feature matrix."""

    support: Tensor  # [E, S] rows of the feature matrix
    labels: Tensor  # [E, S] 1, 0, or -1 for padding
    query: Tensor  # [E, Q]
    query_labels: Tensor  # [E, Q]
    problem: Tensor  # [E] episodes of one problem are one observation
    names: list[str]  # of each problem

    def __len__(self) -> int:
        return len(self.support)

    @property
    def ways(self) -> int:
        return 2

    def namer(self) -> Callable[[int], str]:
        """From an episode's number to its problem's name. It does not keep the episodes in memory."""
        names, problem = self.names, self.problem
        return lambda episode: names[problem[episode]]

    def with_shots(self, shots: tuple[int, int], generator: torch.Generator) -> "Episodes":
        """With a random `shots[0]` of the positive supports and `shots[1]` of the negative ones."""
        chosen = [self._choose(label, shots[1 - label], generator, "`shots`") for label in (1, 0)]
        columns = torch.cat(chosen, 1)
        return replace(self, support=self.support.gather(1, columns), labels=self.labels.gather(1, columns))

    def with_flips(self, count: int, generator: torch.Generator) -> "Episodes":
        """With the labels of `count` random supports of each side flipped."""
        labels = self.labels.clone()
        for label in (1, 0):
            labels.scatter_(1, self._choose(label, count, generator, "`flips`"), 1 - label)
        return replace(self, labels=labels)

    def _choose(self, label: int, count: int, generator: torch.Generator, argument: str) -> Tensor:
        on_side = self.labels == label
        if count > (available := int(on_side.sum(1).min())):
            raise CtxError(f"{argument} {count} is too many: some problems have only {available} supports a side.")
        return (torch.rand(on_side.shape, generator=generator) + on_side).topk(count).indices


def side_labels(count: int, positives: int, negatives: int, device: torch.device | None = None) -> Tensor:
    """[count, positives + negatives]: ones, then zeros."""
    return (torch.arange(positives + negatives, device=device) < positives).long().repeat(count, 1)
