"""A rule."""

from ctx_logic import Knowledge, Rule


class SomeClass(Rule):
    def formulas(self, knowledge: Knowledge, both_ways: bool) -> list[str]:
        return ["forall x: exists c in classes: isA(x, c)"]
