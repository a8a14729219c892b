"""Compiles the rules that a run uses: plugins by name, and the lines of the user's file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from ctx_core import CtxError
from ctx_core.registry import plugins
from ctx_core.tables import read_text
from ctx_logic.formulas.compiler import RuleLoss
from ctx_logic.rules.base import Rule
from ctx_logic.rules.knowledge import Knowledge

MAX_FILE_RULES = 1000
FILE = "file"  # the name that the user's own rules go by


class CompiledRule(NamedTuple):
    name: str
    losses: list[RuleLoss]
    plugin: Rule | None

    def traits(self, knowledge: Knowledge, vectors: Tensor) -> Tensor | None:
        traits = self.plugin.traits(knowledge, vectors.cpu()) if self.plugin else None
        if traits is None or (traits.ndim == 2 and len(traits) == len(knowledge.classes) and traits.isfinite().all()):
            return traits
        raise CtxError(f"The rule {self.name} gave traits of shape {list(traits.shape)}, not a finite row a class.")


def plugin_rule(name: str, knowledge: Knowledge, both_ways: bool) -> CompiledRule:
    rule: Rule = plugins().create("rule", name)
    source = f"The rule {name}"
    losses = [RuleLoss(formula, knowledge.vocabulary, source=source) for formula in rule.formulas(knowledge, both_ways)]
    return CompiledRule(name, losses, rule)


def file_rule(path: Path, knowledge: Knowledge) -> CompiledRule:
    """One formula a line; `#` starts a comment."""
    lines = {n: line for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()[:1] not in ("", "#")}
    if not 0 < len(lines) <= MAX_FILE_RULES:
        raise CtxError(f"{path} has {len(lines)} rules. Write from 1 to {MAX_FILE_RULES:,}, one on each line.")
    losses = [RuleLoss(line, knowledge.vocabulary, source=f"{path}, line {n}") for n, line in lines.items()]
    return CompiledRule(FILE, losses, None)


def load_rules(knowledge: Knowledge, names: Sequence[str], path: Path | None, both_ways: bool) -> list[CompiledRule]:
    """The built-in rules that have something to say, the named plugins, and the file."""
    rules = [plugin_rule(name, knowledge, both_ways) for name in dict.fromkeys(("hypernym", "attribute", *names))]
    if silent := [rule.name for rule in rules if rule.name in names and not rule.losses]:
        raise CtxError(
            f"`rule` {silent[0]} says nothing about these classes. Does it need `hierarchy` or `attributes`?"
        )
    return [rule for rule in rules if rule.losses] + ([file_rule(path, knowledge)] if path else [])
