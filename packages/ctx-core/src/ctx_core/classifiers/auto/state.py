"""Boundaries as the tensors of a concept file: a row for each class, with the distractors' directions shared."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ctx_core.classifiers.auto.boundary import Boundary
from ctx_core.classifiers.auto.distractors import Distractors
from ctx_core.classifiers.base import State

STORED_AS = {"dual_coef": "pull", "distractor_weight": "wariness"}
MAX_DISTRACTORS = 20_000


def state_of(boundaries: Sequence[Boundary]) -> State:
    rows = [each._asdict() | (each.distractors._asdict() if each.distractors else {}) for each in boundaries]
    return {
        STORED_AS.get(name, name): part if name == "directions" else torch.cat([row[name] for row in rows])
        for name, part in rows[0].items()
        if isinstance(part, Tensor)
    }


def boundaries_in(state: State, count: int, support: Tensor) -> list[Boundary]:
    """`count` boundaries with B = 1, in the dtype and on the device of `support` [S, D]."""

    def rows(name: str, *shape: int) -> tuple[Tensor, ...]:
        tensor = state[STORED_AS.get(name, name)]
        if tensor.shape != (count, *shape) or not tensor.is_floating_point():
            raise ValueError(f"{name} has the wrong shape or type")
        return tensor.to(support).split(1)

    size, width = support.shape
    parts = rows("centre", width), rows("gain", width), rows("weight", width), rows("bias"), rows("dual_coef", size)
    boundaries = [Boundary(*row) for row in zip(*parts, strict=True)]
    if (directions := state.get("directions")) is None:
        return boundaries
    if directions.shape[1:] != (width,) or not 0 < len(directions) <= MAX_DISTRACTORS:
        raise ValueError("directions has the wrong shape")
    directions, terms = directions.to(support), (rows("sharpness"), rows("offset", len(directions)))
    return [
        boundary._replace(distractor_weight=weight, distractors=Distractors(directions, *row))
        for boundary, weight, *row in zip(boundaries, rows("distractor_weight"), *terms, strict=True)
    ]
