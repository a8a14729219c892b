"""A rule."""

from ctx_logic.rules.base import Rule
from ctx_logic.rules.knowledge import Knowledge


class SomeClass(Rule):
    def formulas(self, knowledge: Knowledge, both_ways: bool) -> list[str]:
        return ["forall x: exists c in classes: isA(x, c)"]
