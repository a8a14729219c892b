"""Rules over learned concepts, such as `cycling and not (sitting or sleeping)`, for `ctx_core.predict`."""

from collections.abc import Mapping
from pathlib import Path

import torch

from ctx_core.concepts import Concept
from ctx_core.concepts.judges import Features, Judge, Source, Verdicts, open_concepts, predicate_names, yes_or_no
from ctx_core.errors import CtxError
from ctx_core.training.runs import is_run
from ctx_logic.formulas.propositions import Proposition

FLAG = "--rule"


def combine(concepts: Source, rule: str) -> Judge:
    """A rule over a folder of concepts, a mapping from names to concepts, or the classes of one concept."""
    if isinstance(concepts, str | Path) and is_run(concepts):
        raise CtxError(f"{FLAG} combines concepts, and {concepts} is a run. Give a folder of .ctx files.")
    opened = open_concepts(concepts)
    if isinstance(opened, Concept):
        unnamed = "positive" if opened.binary else "The concept"
        opened = {Path(concepts).stem if isinstance(concepts, str | Path) else unnamed: opened}
    return RuleOverConcepts(opened, rule)


class RuleOverConcepts(Judge):
    """The rule's exact probability, where concepts are independent and the classes of one exclude each other."""

    def __init__(self, concepts: Mapping[str, Concept], rule: str) -> None:
        names: list[str] = []
        columns: dict[str, range] = {}
        for key, concept in concepts.items():
            own = predicate_names({key: concept})
            columns[key] = range(len(names), len(names) + len(own))
            names += own
        self.rule = Proposition(rule, names, FLAG, [columns[key] for key in concepts if not concepts[key].binary])
        if twice := [names[column] for column in self.rule.used if names.count(names[column]) > 1]:
            raise CtxError(f"{FLAG}: two of the concepts have the name {min(twice)}. Rename or remove one.")
        wanted = set(self.rule.relevant or self.rule.used)  # a constant rule still needs a backbone to read images
        needed = {key: concept for key, concept in concepts.items() if wanted.intersection(columns[key])}
        super().__init__(needed)
        self.columns = [columns[key] for key in needed]
        # No prior moves a constant rule, whose logit is infinite.
        self.even_odds = float(self.rule(torch.zeros(len(names), dtype=torch.float64))) if self.rule.relevant else 0.0

    def __call__(self, features: Features, shift: float) -> Verdicts:
        found = [self.log_probabilities(concept, features) for concept in self.concepts]
        logits = found[0].new_zeros(len(found[0]), len(self.rule.names.names))
        for concept, columns, logs in zip(self.concepts, self.columns, found, strict=True):
            logits[:, columns.start : columns.stop] = logs.diff() if concept.binary else logs
        return yes_or_no(self.rule(logits) + shift)
