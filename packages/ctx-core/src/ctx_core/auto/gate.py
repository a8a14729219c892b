"""Turns an episode's scores into logits. bench/fit_auto.py fits its constants, and gate.json says on what."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

CONSTANTS = Path(__file__).with_name("gate.json")
LEANINGS = 4  # the shift is a weighted sum of these first signs, so it is zero where the sides are alike


class Weights(NamedTuple):
    """logit = slope * (plain + trust * correction - wariness * rivals + shift), with each weight [B]."""

    slope: Tensor
    trust: Tensor
    wariness: Tensor
    shift: Tensor


def gate(signs: Tensor, constants: dict[str, Tensor]) -> Weights:
    """One hidden layer over signs [B, SIGNS]. Signs beyond those it was fitted on count as the nearest that were."""
    signs = signs.clamp(constants["low"], constants["high"])
    hidden = F.linear(signs, constants["inner"], constants["inner_bias"]).tanh()
    outputs = F.linear(hidden, constants["outer"], constants["outer_bias"])
    slope, trust, wariness = outputs[:, :-LEANINGS].unbind(1)
    shift = (outputs[:, -LEANINGS:] * signs[:, :LEANINGS]).sum(1)
    return Weights(slope.exp(), 2 * trust.sigmoid(), wariness.sigmoid() / 2, shift)


@functools.cache
def fitted_constants(device: torch.device) -> dict[str, Tensor]:
    stored = json.loads(CONSTANTS.read_text())["constants"]
    return {name: torch.tensor(values, device=device) for name, values in stored.items()}
