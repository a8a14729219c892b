"""Turns an episode's scores into logits. bench/fit_auto.py fits its constants, and gate.json says on what."""

import functools
import json
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CONSTANTS = Path(__file__).with_name("gate.json")


class Gate(nn.Module):
    """logit = slope * (plain + trust * correction + shift), each of the three from the episode's signs."""

    def __init__(self, constants: dict[str, Tensor]) -> None:
        super().__init__()
        self.constants = nn.ParameterDict(constants)

    def forward(self, signs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Slope, trust and shift [B] from signs [B, 16]. Signs beyond those it was fitted on count as the nearest."""
        c = self.constants
        x = signs.clamp(c["low"], c["high"])
        outputs = F.linear(F.linear(x, c["inner"], c["inner_bias"]).tanh(), c["outer"], c["outer_bias"])
        slope, trust, shift = outputs.unbind(1)
        return slope.exp(), 2 * trust.sigmoid(), shift


@functools.cache
def fitted_gate(device: torch.device) -> Gate:
    stored = json.loads(CONSTANTS.read_text())["constants"]
    return Gate({name: torch.tensor(values, device=device) for name, values in stored.items()}).requires_grad_(False)
