"""From a problem to a scorer: choose the settings on validation folds, then fit on all the seen classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core import LoopSettings, Run, Runtime, fit
from ctx_logic.rules.loading import CompiledRule, load_rules
from ctx_logic.rules.predicates import Predicates
from ctx_logic.zeroshot.closed_form import class_kernel, closed_form, distrusted
from ctx_logic.zeroshot.clustering import cluster, estimate_unseen_share
from ctx_logic.zeroshot.embedding import Embedding, Objective, concept_logits, random_start, with_concepts
from ctx_logic.zeroshot.eszsl import eszsl
from ctx_logic.zeroshot.problem import Fold, Images, Problem
from ctx_logic.zeroshot.scorer import Scorer
from ctx_logic.zeroshot.search import Choice, Options, Trial, calibrate, earned, search
from ctx_logic.zeroshot.settings import CsnlSettings, ZeroShotSettings

COSTLY_FOLDS = 4  # how many of the folds repeat clustering and descent
# Each setting's candidates, the default first.
RIDGE = (2, 0.03, 0.1, 0.3, 1, 4, 10, 30)
SHRINKAGE = (1, 0.01, 0.03, 0.1, 0.3, 3, 10, 100)
TEXT_WEIGHT = (8, 0, 1, 2, 4, 16, 32, 100)
TRUST = (0, 0.25, 0.5, 1)
PRIOR = (0.2, 0, 0.02, 0.07, 0.5, 1.5, 5)
BALANCE = (0.6, 0, 0.3, 0.85)
LOYALTY = (0.5, 0.1, 2, 10)
RULE_WEIGHT = (1, 0.03, 0.2, 5)
BIAS_WEIGHT = (1, 0.03, 0.2, 5)
GENTLE_RATE, FULL_RATE = (3e-4, 3e-5, 1e-3, 3e-3), (1e-3, 3e-5, 3e-4, 3e-3, 1e-2, 3e-2)


@dataclass
class Learned:
    scorer: Scorer
    shift: float
    scale: float
    choice: Choice  # every setting that validation chooses, whether it did or the user gave it
    validation: dict[str, float]
    unseen_share: float | None = None  # of the pool
    rules: list[CompiledRule] = field(default_factory=list)


class Start(NamedTuple):
    scorer: Scorer
    unseen_share: float = 1.0
    pool_labels: Tensor | None = None


def _options(settings: ZeroShotSettings, **candidates: Sequence[float]) -> dict[str, Sequence[float]]:
    """A setting that the user gave has only that candidate."""
    return candidates | {
        name: [value] for name, value in vars(settings).items() if name in candidates and value is not None
    }


def _regression_options(problem: Problem, settings: ZeroShotSettings) -> dict[str, Sequence[float]]:
    text = {"text_weight": TEXT_WEIGHT} if problem.images.text.shape[1] > 1 else {}
    return _options(settings, **text, ridge=RIDGE, shrinkage=SHRINKAGE)


def learn_eszsl(problem: Problem, folds: Sequence[Fold], settings: ZeroShotSettings) -> Learned:
    def solve(problem: Problem, choice: Choice) -> Scorer:
        return eszsl(problem, choice["ridge"], choice["shrinkage"], choice.get("text_weight", 0))

    def attempt(choice: Choice) -> Trial:
        return Trial.of(folds, [solve(fold.problem, choice) for fold in folds])

    choice, trial = search(_regression_options(problem, settings), attempt, {}, passes=2)
    return Learned(solve(problem, choice), *calibrate(folds, trial), choice, trial.summary())


class EmbeddingLearner:
    """CSNL. With no rule and no clustering it is QFSL, and with no pool either it is the plain embedding."""

    def __init__(self, problem: Problem, folds: Sequence[Fold], settings: CsnlSettings, runtime: Runtime) -> None:
        self.problem, self.folds, self.settings, self.runtime = problem, folds, settings, runtime
        rules = load_rules(problem.knowledge, settings.rule, settings.rules, settings.both_ways)
        self.rules = [rule for rule in rules if self._weight(rule, {}) != 0]
        self.random = settings.start == "random"
        self.clusters = settings.cluster and problem.pool is not None and not self.random
        shaping = self.rules if settings.rule_prior and not self.random else []
        traits = {f"{rule.name}_prior": rule.traits(problem.knowledge, problem.vectors) for rule in shaping}
        self.priors = {name: each for name, each in traits.items() if each is not None}

    def learn(self, run: Run | None = None, choice: Choice | None = None) -> Learned:
        """What an earlier `choice` holds is not searched for again."""
        choice, trial = self._choose(choice)
        start = self._clustered(self.problem, self._solved(self.problem, choice), choice)
        scorer = with_concepts(self.problem, self._descended(self.problem, start, choice, run))
        share = None if self.problem.pool is None else start.unseen_share
        return Learned(scorer, *calibrate(self.folds, trial), choice, trial.summary(), share, self.rules)

    def _choose(self, given: Choice | None) -> tuple[Choice, Trial]:
        """The cheap stages first, each with the earlier ones fixed."""

        def narrowed(options: Options) -> Options:
            kept = {name: [given[name]] for name in given if len(options.get(name, ())) > 1} if given else {}
            return {**options, **kept}

        def solved(choice: Choice) -> Trial:
            return Trial.of(self.folds, [self._solved(fold.problem, choice) for fold in self.folds])

        options = _regression_options(self.problem, self.settings) | dict.fromkeys(self.priors, PRIOR)
        options = {name: values for name, values in options.items() if not self.random or name == "text_weight"}
        choice, _ = search(narrowed(options), solved, {}, passes=2)
        if choice.get("text_weight") and self.problem.pool is None and not self.random:
            choice = earned("trust", narrowed({"trust": TRUST})["trust"], solved, choice)

        folds = self.folds[:COSTLY_FOLDS]
        solutions = [(fold.problem, self._solved(fold.problem, choice)) for fold in folds]
        starts: dict[tuple[float | None, ...], list[Start]] = {}

        def started(choice: Choice) -> list[Start]:
            if (key := (choice.get("balance"), choice.get("loyalty"))) not in starts:
                starts[key] = [self._clustered(problem, scorer, choice) for problem, scorer in solutions]
            return starts[key]

        def clustered(choice: Choice) -> Trial:
            return Trial.of(folds, [start.scorer for start in started(choice)])

        def descended(choice: Choice) -> Trial:
            pairs = zip(folds, started(choice), strict=True)
            return Trial.of(folds, [self._descended(fold.problem, start, choice) for fold, start in pairs])

        if self.clusters:  # the folds' class sizes are those of `data`, which says nothing about the user's own pool
            balances = BALANCE[:1] if self.settings.unlabelled else BALANCE
            choice, _ = search(narrowed(_options(self.settings, balance=balances, loyalty=LOYALTY)), clustered, choice)
        return search(narrowed(self._descent_options(choice)), descended, choice)

    def _descent_options(self, choice: Choice) -> Options:
        """Where the start has already used the rules and the pool, descent is gentle and only its rate matters."""
        has_pool = self.problem.pool is not None
        informed = not self.random and has_pool == self.clusters and len(self.priors) == len(self.rules)
        weights = {f"{rule.name}_weight": RULE_WEIGHT for rule in self.rules if self._weight(rule, {}) is None}
        weights |= {"bias_weight": BIAS_WEIGHT} if has_pool else {}
        rates: Sequence[float] = GENTLE_RATE if informed else FULL_RATE
        if informed and choice.get("trust") == 0:  # the backbone's own ranking of the unseen classes is kept
            rates = (min(rates),)
        options = _options(self.settings, learning_rate=rates, **weights)
        searched = [] if not self.settings.steps else ["learning_rate"] if informed else list(options)
        return {name: values if name in searched else values[:1] for name, values in options.items()}

    def _weight(self, rule: CompiledRule, choice: Choice) -> float | None:
        built_in = {"hypernym": self.settings.hypernym_weight, "attribute": self.settings.attribute_weight}
        given = built_in.get(rule.name, self.settings.rule_weight)
        return choice.get(f"{rule.name}_weight") if given is None else given

    def _solved(self, problem: Problem, choice: Choice) -> Scorer:
        text_weight = choice.get("text_weight", 0)
        if self.random:
            return random_start(problem, text_weight, self.settings.seed)
        priors = [(choice[name], traits) for name, traits in self.priors.items()]
        kernel = class_kernel(problem.vectors[: len(problem.seen)], priors)
        scorer = closed_form(problem, kernel, choice["ridge"], choice["shrinkage"], text_weight)
        return distrusted(scorer, problem.unseen, choice["trust"]) if "trust" in choice else scorer

    def _clustered(self, problem: Problem, scorer: Scorer, choice: Choice) -> Start:
        if problem.pool is None:
            return Start(scorer)
        share = estimate_unseen_share(problem, scorer) if problem.unseen_share is None else problem.unseen_share
        if not self.clusters:
            return Start(scorer, share)
        scorer, labels = cluster(problem, scorer, share, choice["balance"], choice["loyalty"])
        return Start(scorer, float(labels[:, problem.unseen].sum(1).mean()), labels)

    def _descended(self, problem: Problem, start: Start, choice: Choice, run: Run | None = None) -> Scorer:
        settings = self.settings
        if not settings.steps:
            return start.scorer
        epoch = len(self.problem.images) / settings.batch_size
        fall = settings.steps / 2 if settings.margin_epochs is None else settings.margin_epochs * epoch
        objective = Objective(
            settings.scale,
            settings.batch_size,
            rank_all_classes=settings.softmax == "all" or (settings.softmax == "auto" and problem.pool is not None),
            bias_weight=choice.get("bias_weight", 0),
            unseen_share=start.unseen_share,
            pool_labels=start.pool_labels,
            rules=[(loss, self._weight(rule, choice) or 0) for rule in self.rules for loss in rule.losses],
            pool_rule_weight=settings.pool_rule_weight,
            concept_level=settings.membership == "concept",
            margins=(settings.margin_start, settings.margin_stop, fall),
        )
        embedding = Embedding(problem, start.scorer, objective, narrow=not self.random)
        rate, decay = choice["learning_rate"], settings.weight_decay
        fit(
            embedding,
            LoopSettings(settings.steps, settings.seed, rate, decay, 0, settings.checkpoint_seconds),
            self.runtime,
            run,
        )
        return embedding.scorer()


@torch.no_grad()
def satisfaction(problem: Problem, learned: Learned, images: Images, settings: CsnlSettings) -> list[list[float]]:
    """For each formula of each rule: the percentage to which it holds on the images, with no margin."""
    scorer, totals = learned.scorer, [[0.0] * len(rule.losses) for rule in learned.rules]
    losses = [loss for rule in learned.rules for loss in rule.losses]
    predicates = Predicates(problem.knowledge, losses, settings.membership == "concept").to(problem.seen.device)
    for rows in torch.arange(len(images) if learned.rules else 0).split(settings.batch_size):
        if len(batch := images[rows]):
            cosines, text = scorer.embed(batch) @ scorer.prototypes.T, scorer.text_weight * batch.text
            tables = predicates(concept_logits(cosines, text, len(problem.seen), settings.scale))
            for rule, sums in zip(learned.rules, totals, strict=True):
                for index, loss in enumerate(rule.losses):
                    sums[index] += 100 * float(loss.satisfaction(tables)) * len(batch) / len(images)
    return totals
