"""An image whose class is under a hypernym is an instance of that hypernym."""

from torch import Tensor

from ctx_logic.rules.base import Rule
from ctx_logic.rules.knowledge import Knowledge


class HypernymRule(Rule):
    def formulas(self, knowledge: Knowledge, both_ways: bool) -> list[str]:
        link = "iff" if both_ways else "implies"
        return [f"forall x, h in hypernyms: inside(x, h) {link} isA(x, h)"] if knowledge.hypernyms else []

    def traits(self, knowledge: Knowledge) -> Tensor:
        return knowledge.under.T.float()
