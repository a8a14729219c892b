"""How a predicate's table is given, and the logits that it then stands for."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ctx_core import CtxError
from ctx_core.predictors import log_odds


@dataclass(init=False)
class Declaration:
    """A predicate's argument sorts. Each subclass reads one kind of floating-point table."""

    sorts: tuple[str, ...]

    def __init__(self, *sorts: str) -> None:
        self.sorts = sorts

    def logits(self, table: Tensor, name: str) -> Tensor:
        raise NotImplementedError


class Logits(Declaration):
    """`Logits(*sorts)`: each entry is the logit of its own sigmoid."""

    def logits(self, table: Tensor, name: str) -> Tensor:
        return table


class Softmax(Declaration):
    """`Softmax(*sorts)`: a classifier's raw scores, or log-probabilities, over the members of the last sort."""

    def __init__(self, *sorts: str) -> None:
        if not sorts:
            raise CtxError("`Softmax` needs the sort of its classes, as in Softmax('images', 'digits').")
        super().__init__(*sorts)

    def logits(self, table: Tensor, name: str) -> Tensor:
        return log_odds(table)


class Probabilities(Declaration):
    """`Probabilities(*sorts)`: numbers from 0 to 1. A saturated one is very sure, but keeps the loss finite."""

    def logits(self, table: Tensor, name: str) -> Tensor:
        if ((table < 0) | (table > 1)).any():
            raise CtxError(f"'{name}' is declared as `Probabilities`, but its table has values outside 0 to 1.")
        tiny = torch.finfo(table.dtype).tiny
        return table.clamp(min=tiny).log() - (1 - table).clamp(min=tiny).log()


class Facts(Declaration):
    """`Facts(*sorts)`: what is known, as booleans or as 0 and 1."""

    def logits(self, table: Tensor, name: str) -> Tensor:
        if not is_binary(table):
            raise CtxError(f"'{name}' is declared as `Facts`, but its table has values other than 0 and 1.")
        return certain(table == 1, table)


def is_binary(table: Tensor) -> bool:
    return table.dtype == torch.bool or bool(((table == 0) | (table == 1)).all())


def certain(truths: Tensor, like: Tensor) -> Tensor:
    """+inf where `truths` holds and -inf elsewhere, with the dtype and device of `like`."""
    return torch.where(truths, math.inf, -math.inf).to(like)
