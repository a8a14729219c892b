"""The conformance check for a rule's author."""

import torch

from ctx_core import CtxError
from ctx_logic.rules.base import Rule
from ctx_logic.rules.knowledge import Knowledge
from ctx_logic.rules.loading import plugin_rule
from ctx_logic.rules.predicates import Predicates

_SETS = torch.tensor([[1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 1, 0, 1, 1], [0, 0, 0, 0, 1]])
ANIMALS = Knowledge(
    ["cat", "tiger", "horse", "zebra", "bee"],
    ["feline", "equine"],
    ["striped", "winged"],
    _SETS > 0,
    _SETS[2:].T.float(),
)


def check_rule(rule: Rule, knowledge: Knowledge = ANIMALS) -> None:
    """Raises AssertionError unless its formulas compile, repeat and can be trained on, and its traits fit the classes.

    It must say something about `knowledge`, and must not fail on those classes with no hierarchy and no attributes.
    """
    for known in (knowledge, Knowledge.of(knowledge.classes)):
        for both_ways in (True, False):
            try:
                _check(rule, known, both_ways, must_apply=known is knowledge)
            except CtxError as error:
                raise AssertionError(str(error)) from error


def _check(rule: Rule, knowledge: Knowledge, both_ways: bool, must_apply: bool) -> None:
    compiled, again = (plugin_rule(type(rule).__name__, knowledge, both_ways, rule) for _ in range(2))
    if [loss.formula for loss in compiled.losses] != [loss.formula for loss in again.losses]:
        raise AssertionError("`formulas` must give the same every time")
    if not compiled.losses and must_apply:
        raise AssertionError("`formulas` gave nothing: pass a `knowledge` that the rule applies to")
    if compiled.losses:
        concepts, generator = len(knowledge.classes) + len(knowledge.sets), torch.Generator().manual_seed(0)
        tables = Predicates(knowledge, compiled.losses)(torch.randn(3, concepts, generator=generator))
        if not all(loss(tables).isfinite() for loss in compiled.losses):
            raise AssertionError("every formula must give a finite loss")
        compiled.traits(knowledge, torch.randn(concepts, 8, generator=generator))
