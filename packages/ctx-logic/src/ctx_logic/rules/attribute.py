"""An image whose class has an attribute shows that attribute."""

from torch import Tensor

from ctx_logic.rules.base import Rule
from ctx_logic.rules.knowledge import Knowledge


class AttributeRule(Rule):
    def formulas(self, knowledge: Knowledge, both_ways: bool) -> list[str]:
        link = "iff" if both_ways else "implies"
        return [f"forall x, a in attributes: inside(x, a) {link} isA(x, a)"] if knowledge.attributes else []

    def traits(self, knowledge: Knowledge, vectors: Tensor) -> Tensor:
        values = knowledge.attribute_values
        return (values - values.amin(0)) / (values.amax(0) - values.amin(0))
