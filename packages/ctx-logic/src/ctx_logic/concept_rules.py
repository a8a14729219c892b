"""Rules over learned concepts, such as `cycling and not (sitting or sleeping)`, for `ctx_core.predict`."""

import math
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

import ctx_ops
from ctx_core.concepts import Concept
from ctx_core.concepts.calibration import Line, fit_line
from ctx_core.concepts.judges import (
    Features,
    Judge,
    NamedConcepts,
    Source,
    Verdicts,
    open_concepts,
    predicate_names,
    yes_or_no,
)
from ctx_core.errors import CtxError
from ctx_core.training.runs import is_run
from ctx_logic.formulas.connectives import all_of
from ctx_logic.formulas.propositions import Proposition

FLAG = "--rule"
SCALE = 8.0  # from cosines to logits
CERTAIN = 30.0
LITERALS_PER_CALL = 1 << 22


def combine(concepts: Source, rule: str) -> Judge:
    """A rule over a folder of concepts, a mapping from names to concepts, or the classes of one concept."""
    if isinstance(concepts, str | Path) and is_run(concepts):
        raise CtxError(f"{FLAG} combines concepts, and {concepts} is a run. Give a folder of .ctx files.")
    opened = open_concepts(concepts)
    if not isinstance(opened, Concept):
        return RuleOverConcepts(opened, rule)
    if opened.binary:
        return RuleOverConcepts({Path(concepts).stem if isinstance(concepts, str | Path) else "positive": opened}, rule)
    return RuleOverClasses(opened, rule)


class RuleOverConcepts(NamedConcepts):
    """Each name's calibrated logit is a truth value, and the concepts are taken to be independent."""

    def __init__(self, concepts: Mapping[str, Concept], rule: str) -> None:
        names = predicate_names(concepts)
        used = {names[index] for index in Proposition(rule, names, FLAG).used}
        if twice := [name for name in used if names.count(name) > 1]:
            raise CtxError(f"{FLAG}: two of the concepts have the name {min(twice)}. Rename or remove one.")
        needed = {key: concept for key, concept in concepts.items() if used & set(predicate_names({key: concept}))}
        super().__init__(needed)
        names, self.labels = predicate_names(needed), Judge.labels
        self.rule = Proposition(rule, names, FLAG)
        unknown = [-math.log(len(c.classes) - 1) for c in needed.values() for _ in c.classes[c.binary :]]
        self.even_odds = float(self.rule(torch.tensor(unknown)))

    def __call__(self, features: Features, shift: float) -> Verdicts:
        return yes_or_no(self.rule(self.logits(features)) + shift)


class RuleOverClasses(Judge):
    """The rule's clauses, scored by one fused kernel against the classes' prototypes.

    An image is described by its class probabilities, and the supports are the examples' held-out ones. The examples'
    labels say for which of them the rule is true, and that calibrates the result.
    """

    def __init__(self, concept: Concept, rule: str) -> None:
        super().__init__({"The concept": concept})
        proposition = Proposition(rule, concept.classes, FLAG)
        self.clauses = proposition.clauses()
        holds = proposition(CERTAIN * (2 * torch.eye(len(concept.classes)) - 1)) > 0  # for each class alone
        self.line, self.even_odds = Line(), 0.0
        if holds.any() and not holds.all():
            self.line = fit_line(self._scores(concept.held_out), holds[concept.labels])
            self.even_odds = float(holds.float().mean().logit())

    def __call__(self, features: Features, shift: float) -> Verdicts:
        probabilities = self.log_probabilities(self.concepts[0], features).exp()
        return yes_or_no(self.line(self._scores(probabilities)) + (self.even_odds or 0.0) + shift)

    def _scores(self, probabilities: Tensor) -> Tensor:
        if not len(self.clauses):
            return probabilities.new_full(probabilities.shape[:1], CERTAIN)
        concept, device = self.concepts[0], probabilities.device
        support, labels, clauses = concept.held_out.to(device), concept.labels.to(device), self.clauses.to(device)
        scores = [
            ctx_ops.clause_scores(support[None], labels[None], query[None], clauses, 0.0, SCALE)[0]
            for query in probabilities.split(max(1, LITERALS_PER_CALL // clauses.numel()))
        ]
        return all_of(torch.cat(scores).unbind(-1))
