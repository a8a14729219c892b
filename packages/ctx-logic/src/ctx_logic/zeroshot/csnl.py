"""CSNL: the embedding, with rules as priors and as losses, and with the pool's clusters."""

from dataclasses import replace

import torch

from ctx_core import CtxError, Runtime
from ctx_core.results import Cell
from ctx_logic.rules.knowledge import Knowledge
from ctx_logic.rules.loading import CompiledRule, file_rule, plugin_rule
from ctx_logic.rules.predicates import Predicates
from ctx_logic.zeroshot.clustering import cluster
from ctx_logic.zeroshot.embedding import Objective, Start, concept_logits
from ctx_logic.zeroshot.naming import posterior
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.search import Choice, options_for, search, trying
from ctx_logic.zeroshot.settings import DEFAULT_RULES, CsnlSettings, weight_setting
from ctx_logic.zeroshot.training_set import Images, TrainingSet
from ctx_logic.zeroshot.vse import COSTLY_FOLDS, VseLearner, narrowed

BALANCE = (0.6, 0, 0.3, 0.85)
PRIOR_WEIGHT = (0.5, 0.1, 2, 10)
RULE_WEIGHT = (1, 0.03, 0.2, 5, 20, 100)  # of the mean over its instances: summed, 300 attributes drown the labels


def load_rules(knowledge: Knowledge, settings: CsnlSettings) -> list[CompiledRule]:
    """The default rules that have something to say, the named plugins and the file; none whose weight is 0."""
    rules = [plugin_rule(name, knowledge, settings.both_ways) for name in dict.fromkeys(DEFAULT_RULES + settings.rule)]
    if silent := [rule.name for rule in rules if rule.name in settings.rule and not rule.losses]:
        raise CtxError(
            f"The rule {silent[0]} says nothing about these classes. Does it need `hierarchy` or `attributes`?"
        )
    rules += [file_rule(settings.rules, knowledge)] if settings.rules else []
    return [rule for rule in rules if rule.losses and settings.weight_of(rule.name) != 0]


class CsnlLearner(VseLearner):
    settings: CsnlSettings

    def __init__(self, train: TrainingSet, settings: CsnlSettings, runtime: Runtime, rules: list[CompiledRule]) -> None:
        super().__init__(train, settings, runtime)
        self.rules, self.clusters = rules, settings.cluster and train.pool is not None and not self.random
        for rule in rules if settings.rule_prior and not self.random else ():
            if (traits := rule.traits(train.knowledge, train.vectors)) is not None:
                self.priors[f"{rule.name}_prior"] = traits
        self.informed = (self.informed or self.clusters) and len(self.priors) == len(rules)
        for rule in rules:
            if settings.weight_of(rule.name) is None:
                instances = _instances_per_image(train.knowledge, rule)
                self.loss_weights[_weight_key(rule)] = [weight / instances for weight in RULE_WEIGHT]

    def _choose_start(self, kept: Choice) -> Choice:
        choice = super()._choose_start(kept)
        if not self.clusters:
            return choice
        # The folds' class sizes are those of the data, which says nothing about the user's own pool.
        balances = BALANCE[:1] if self.settings.unlabelled else BALANCE
        options = narrowed(options_for(self.settings, balance=balances, prior_weight=PRIOR_WEIGHT), kept)
        attempt = trying(self.train.folds[:COSTLY_FOLDS], lambda fold, each: self._start(fold, each).predictor)
        return search(options, attempt, choice)[0]

    def _start(self, train: TrainingSet, choice: Choice) -> Start:
        predictor, share, _ = start = super()._start(train, choice)
        if not self.clusters:
            return start
        belief = None
        if self.settings.joint_naming:
            belief = posterior(self._kernel(choice), choice["ridge"], predictor.prototypes, train.seen, train.unseen)
        predictor, labels = cluster(train, predictor, share, choice["balance"], choice["prior_weight"], belief)
        return Start(predictor, float(labels[:, train.unseen].sum(1).mean()), labels)

    def _objective(self, choice: Choice) -> Objective:
        settings, epoch = self.settings, len(self.train.images) / self.settings.batch_size
        fall = settings.steps / 2 if settings.margin_epochs is None else settings.margin_epochs * epoch
        weights = {rule.name: settings.weight_of(rule.name) or choice[_weight_key(rule)] for rule in self.rules}
        return replace(
            super()._objective(choice),
            rules=[(loss, weights[rule.name]) for rule in self.rules for loss in rule.losses],
            pool_rule_weight=settings.pool_rule_weight,
            concept_level=settings.membership == "concept",
            margins=(settings.margin_start, settings.margin_stop, fall),
        )

    @torch.no_grad()
    def satisfaction(self, predictor: ZeroShotPredictor, images: Images) -> list[list[Cell]]:
        """Each rule's name, each of its formulas, and the percentage to which that holds, with no margin."""
        settings, named = self.settings, [(rule.name, loss) for rule in self.rules for loss in rule.losses]
        losses, totals = [loss for _, loss in named], [0.0] * len(named)
        predicates = Predicates(self.train.knowledge, losses, settings.membership == "concept").to(self.runtime.device)
        for first in range(0, len(images) if losses else 0, settings.batch_size):
            batch = images[first : first + settings.batch_size]
            cosines, text = predictor.embed(batch) @ predictor.prototypes.T, predictor.text_weight * batch.text
            tables = predicates(concept_logits(cosines, text, len(predictor.unseen), settings.scale))
            for index, loss in enumerate(losses):
                totals[index] += 100 * float(loss.satisfaction(tables)) * len(batch) / len(images)
        return [[name, loss.extra_repr(), total] for (name, loss), total in zip(named, totals, strict=True)]


def _instances_per_image(knowledge: Knowledge, rule: CompiledRule) -> int:
    tables = Predicates(knowledge, rule.losses)(torch.zeros(1, len(knowledge.classes) + len(knowledge.sets)))
    return max(1, *(loss.instances(tables).numel() for loss in rule.losses))


def _weight_key(rule: CompiledRule) -> str:
    """`hypernym_weight`, or `mine_rule_weight`, so that a rule called `text` or `bias` takes no other's weight."""
    return weight_setting(rule.name) if rule.name in DEFAULT_RULES else f"{rule.name}_rule_weight"
