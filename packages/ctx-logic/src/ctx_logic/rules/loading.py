"""Compiles the rules that a run uses: plugins by name, and the lines of the user's file."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from ctx_core import CtxError
from ctx_core.registry import plugins
from ctx_core.tables import read_text
from ctx_logic.formulas.compiler import RuleLoss
from ctx_logic.formulas.syntax import Formula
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
        raise CtxError(
            f"The rule {self.name} gave traits of shape {list(traits.shape)}, not one finite row for each class."
        )


def plugin_rule(name: str, knowledge: Knowledge, both_ways: bool, rule: Rule | None = None) -> CompiledRule:
    """The installed rule of that name, unless `rule` is given."""
    rule = rule or plugins().create("rule", name)
    source = f"The rule {name}"
    if isinstance(formulas := rule.formulas(knowledge, both_ways), str | Formula):
        raise CtxError(f"{source} gave one formula, not a list of them.")
    return CompiledRule(name, [RuleLoss(formula, knowledge.vocabulary, source=source) for formula in formulas], rule)


def file_rule(path: Path, knowledge: Knowledge) -> CompiledRule:
    """One formula a line; `#` starts a comment."""
    lines = {n: line for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()[:1] not in ("", "#")}
    if not 0 < len(lines) <= MAX_FILE_RULES:
        raise CtxError(f"{path} has {len(lines)} rules. Write from 1 to {MAX_FILE_RULES:,}, one on each line.")
    losses = [RuleLoss(line, knowledge.vocabulary, source=f"{path}, line {n}") for n, line in lines.items()]
    return CompiledRule(FILE, losses, None)
