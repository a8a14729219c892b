"""Rules over learned concepts, such as `cycling and not (sitting or sleeping)`, for `ctx_core.predict`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core import Concept, ConceptSet, CtxError, Predictor
from ctx_core.concepts import load_predictor
from ctx_core.predictors import SIDES
from ctx_logic.formulas.propositions import Proposition


def combine(concepts: str | Path | Concept | Mapping[str, Concept], rule: str) -> Predictor:
    """A rule over a folder of concepts, a mapping from names to concepts, or the classes of one concept."""
    loaded = load_predictor(concepts)
    if isinstance(loaded, Concept):
        unnamed = "positive" if loaded.binary else "The concept"
        loaded = ConceptSet({Path(concepts).stem if isinstance(concepts, str | Path) else unnamed: loaded})
    if not isinstance(loaded, ConceptSet):
        raise CtxError(f"`rule` combines concepts, and {concepts} is a run. Give a folder of .ctx files.")
    return RuleOverConcepts(loaded, rule)


class RuleOverConcepts(ConceptSet):
    """The rule's exact probability, where concepts are independent and the classes of one exclude each other."""

    exclusive = True

    def __init__(self, every: ConceptSet, rule: str) -> None:
        names, columns = list(every.classes), {key: list(own) for key, own in every.columns.items()}
        for key in (several := [key for key, concept in every.concepts.items() if not concept.binary]):
            columns[key].append(len(names))
            names.append(f"none of {key}")
        self.rule = Proposition(rule, names, "`rule`", [columns[key] for key in several])
        if twice := [names[column] for column in self.rule.used if names.count(names[column]) > 1]:
            raise CtxError(f"`rule`: two of the concepts have the name {min(twice)}. Rename or remove one.")
        # Even a constant rule needs a backbone to read images.
        wanted = set(self.rule.relevant or self.rule.used or [0])
        super().__init__({key: concept for key, concept in every.concepts.items() if wanted.intersection(columns[key])})
        self.classes, self._columns = SIDES, [columns[key] for key in self.concepts]
        even = [torch.zeros(1, len(concept.classes), dtype=torch.float64) for concept in self.concepts.values()]
        self.even_odds = float(self.combine(even).diff())

    def combine(self, logs: Sequence[Tensor]) -> Tensor:
        logits = logs[0].new_zeros(len(logs[0]), len(self.rule.names.names))
        for concept, own, columns in zip(self.concepts.values(), logs, self._columns, strict=True):
            missing = len(columns) - own.shape[1]  # without a column for none of its classes, that cannot be
            logits[:, columns] = own.diff() if concept.binary else F.pad(own, (0, missing), value=-math.inf)
        logit = self.rule(logits)
        return F.logsigmoid(torch.stack([-logit, logit], 1))
