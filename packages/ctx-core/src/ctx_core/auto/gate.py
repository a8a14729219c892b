"""Turns an episode's scores into logits. bench/fit_auto.py fits its constants, and gate.json says on what."""

import functools
import json
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

CONSTANTS = Path(__file__).with_name("gate.json")
LEANINGS = 4  # the shift is a weighted sum of these first signs, so it is zero where the sides are alike


def gate(signs: Tensor, constants: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Slope, trust and shift [B] for logit = slope * (plain + trust * correction + shift), from signs [B, 16].

    One hidden layer. Signs beyond those it was fitted on count as the nearest that were.
    """
    signs = signs.clamp(constants["low"], constants["high"])
    hidden = F.linear(signs, constants["inner"], constants["inner_bias"]).tanh()
    outputs = F.linear(hidden, constants["outer"], constants["outer_bias"])
    return outputs[:, 0].exp(), 2 * outputs[:, 1].sigmoid(), (outputs[:, 2:] * signs[:, :LEANINGS]).sum(1)


@functools.cache
def fitted_constants(device: torch.device) -> dict[str, Tensor]:
    stored = json.loads(CONSTANTS.read_text())["constants"]
    return {name: torch.tensor(values, device=device) for name, values in stored.items()}
