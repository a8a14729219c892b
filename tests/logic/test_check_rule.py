"""The conformance check for rules."""

import itertools
import runpy
from pathlib import Path

import pytest
import torch

from ctx_core.registry import plugins
from ctx_logic import Atom, Exists, ForAll, Rule
from ctx_logic.testing import check_rule

EXAMPLE = Path(__file__).parents[2] / "examples/ctx-example-plugin/src/ctx_example/some_class.py"
SOME_CLASS = "forall x: exists c in classes: isA(x, c)"


class Given(Rule):
    def __init__(self, formulas, traits=None):
        self.next_formulas, self.rows = itertools.cycle(formulas), traits

    def formulas(self, knowledge, both_ways):
        return next(self.next_formulas)

    def traits(self, knowledge, vectors):
        return self.rows


def test_sound_rules_pass():
    check_rule(plugins().create("rule", "hypernym"))
    check_rule(plugins().create("rule", "attribute"))
    check_rule(runpy.run_path(str(EXAMPLE))["SomeClass"]())
    check_rule(Given([[ForAll("x", Exists("c", Atom("isA")("x", "c"), "classes"))]]))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Given([SOME_CLASS]), "not a list"),
        (Given([[]]), "gave nothing"),
        (Given([["forall x: isa(x"]]), "ends too soon"),
        (Given([["forall x: isA(x, striped)"]]), "unknown member"),  # even where there are no attributes
        (Given([["forall x: exists a in attributes: isA(x, a)"]]), "finite loss"),
        (Given([[SOME_CLASS], ["forall x: isA(x, cat)"]]), "the same every time"),
        (Given([[SOME_CLASS]], torch.ones(2, 3)), "traits of shape"),
        (Given([[SOME_CLASS]], torch.full((5, 1), torch.nan)), "finite row"),
    ],
    ids=range(8),
)
def test_broken_rules_are_caught(rule, message):
    with pytest.raises(AssertionError, match=message):
        check_rule(rule)
