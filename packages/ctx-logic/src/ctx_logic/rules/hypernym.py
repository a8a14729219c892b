"""An image whose class is under a hypernym is an instance of that hypernym."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.rules.base import Rule
from ctx_logic.rules.knowledge import Knowledge


class HypernymRule(Rule):
    def formulas(self, knowledge: Knowledge, both_ways: bool) -> list[str]:
        link = "iff" if both_ways else "implies"
        return [f"forall x, h in hypernyms: inside(x, h) {link} isA(x, h)"] if knowledge.hypernyms else []

    def traits(self, knowledge: Knowledge, vectors: Tensor) -> Tensor:
        """Which hypernyms a class is under, and what their names mean, with equal variance."""
        under, n_classes, unit = knowledge.under.T.float(), len(knowledge.classes), normalize(vectors, dim=1)
        names = unit[n_classes : n_classes + len(knowledge.hypernyms)]
        names = normalize(names - unit[:n_classes].mean(0), dim=1) * names.any(1, keepdim=True)
        parts = under, normalize(under @ names, dim=1)
        return torch.cat([part / part.var(0).sum().sqrt().clamp(min=1e-3) for part in parts], 1)
