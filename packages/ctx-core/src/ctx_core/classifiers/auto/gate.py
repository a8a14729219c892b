"""Turns an episode's scores into logits. bench/fit_auto.py fits its constants, and gate.json says on what."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

CONSTANTS = Path(__file__).with_name("gate.json")
LEANINGS = 4  # the shift is a weighted sum of these first statistics, so it is zero where the sides are alike


class Weights(NamedTuple):
    """[B] each: logit = slope * (plain + word_weight * correction - distractor_weight * distractors + shift)"""

    slope: Tensor
    word_weight: Tensor
    distractor_weight: Tensor
    shift: Tensor


def gate(statistics: Tensor, constants: dict[str, Tensor]) -> Weights:
    """One hidden layer over statistics [B, STATISTICS]. They are clamped to the range that it was fitted on."""
    statistics = statistics.clamp(constants["low"], constants["high"])
    hidden = F.linear(statistics, constants["inner"], constants["inner_bias"]).tanh()
    outputs = F.linear(hidden, constants["outer"], constants["outer_bias"])
    slope, word_weight, distractor_weight = outputs[:, :-LEANINGS].unbind(1)
    shift = (outputs[:, -LEANINGS:] * statistics[:, :LEANINGS]).sum(1)
    return Weights(slope.exp(), 2 * word_weight.sigmoid(), distractor_weight.sigmoid() / 2, shift)


@functools.cache
def fitted_constants(device: torch.device) -> dict[str, Tensor]:
    stored = json.loads(CONSTANTS.read_text())["constants"]
    return {name: torch.tensor(values, device=device) for name, values in stored.items()}
