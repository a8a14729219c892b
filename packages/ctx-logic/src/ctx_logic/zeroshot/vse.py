"""The visual-semantic embedding: choose its settings on validation folds, then fit it on all the seen classes."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor, nn

from ctx_core import LoopSettings, Run, Runtime, fit
from ctx_logic.zeroshot import search
from ctx_logic.zeroshot.closed_form import class_kernel, closed_form, shrink_to_mean
from ctx_logic.zeroshot.clustering import estimate_unseen_share
from ctx_logic.zeroshot.devise import Devise, random_start
from ctx_logic.zeroshot.embedding import Objective, Start
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.refinement import Refinement, with_concepts
from ctx_logic.zeroshot.search import Choice, Learned, Options
from ctx_logic.zeroshot.settings import VseSettings
from ctx_logic.zeroshot.training_set import TrainingSet

COSTLY_FOLDS = 4  # how many of the folds repeat clustering and descent
PROTOTYPE_SPREAD = (0, 0.25, 0.5, 1)
PRIOR = (0.2, 0, 0.02, 0.07, 0.5, 1.5, 5)
BIAS_WEIGHT = (1, 0.03, 0.2, 5)
GENTLE_RATE, FULL_RATE = (3e-4, 3e-5, 1e-3, 3e-3), (1e-3, 3e-5, 3e-4, 3e-3, 1e-2, 3e-2)


class VseLearner:
    """A closed-form or random start, then gradient descent. With a pool, the bias loss makes it QFSL."""

    def __init__(self, train: TrainingSet, settings: VseSettings, runtime: Runtime) -> None:
        self.train, self.settings, self.runtime = train, settings, runtime
        self.random = settings.start == "random"
        self.informed = not self.random and train.pool is None  # whether the start has used all that descent will
        self.priors: dict[str, Tensor] = {}  # traits of the classes, by the name of their strength
        self.loss_weights: Options = {} if train.pool is None else search.options_for(settings, bias_weight=BIAS_WEIGHT)

    def learn(self, run: Run | None = None, kept: Choice | None = None) -> Learned:
        """The cheap stages first, each with the earlier ones fixed. What `kept` holds is not searched for again."""
        choice = self._choose_start(kept or {})
        start_of = functools.cache(functools.partial(self._start, choice=choice))  # no later choice changes a start
        folds = self.train.folds[:COSTLY_FOLDS]
        attempt = search.trying(folds, lambda fold, each: self._descend(fold, start_of(fold), each))
        choice, trial = search.search(narrowed(self._descent_options(choice), kept or {}), attempt, choice)
        start = start_of(self.train)
        predictor = with_concepts(self.train, self._descend(self.train, start, choice, run))
        share = None if self.train.pool is None else start.unseen_share
        return replace(search.calibrated(predictor, choice, folds, trial, self.settings.calibrate), unseen_share=share)

    def _choose_start(self, kept: Choice) -> Choice:
        options = search.regression_options(self.train, self.settings) | dict.fromkeys(self.priors, PRIOR)
        options = {name: values for name, values in options.items() if not self.random or name == "text_weight"}
        attempt = search.trying(self.train.folds, self._solve)
        choice, _ = search.search(narrowed(options, kept), attempt, {}, passes=2)
        if choice.get("text_weight") and self.train.pool is None and not self.random:
            spreads = [kept["prototype_spread"]] if "prototype_spread" in kept else PROTOTYPE_SPREAD
            choice = search.significant_best("prototype_spread", spreads, attempt, choice)
        return choice

    def _descent_options(self, choice: Choice) -> Options:
        """After an informed start, descent is gentle and only its rate matters."""
        rates: Sequence[float] = GENTLE_RATE if self.informed else FULL_RATE
        if self.informed and choice.get("prototype_spread") == 0:  # the backbone's ranking of the unseen classes stays
            rates = (min(rates),)
        options = search.options_for(self.settings, learning_rate=rates)
        # From random weights, a wrong loss weight ruins every rate.
        options = self.loss_weights | options if self.random else options | self.loss_weights
        searched = [] if not self.settings.steps else ["learning_rate"] if self.informed else list(options)
        return {name: values if name in searched else values[:1] for name, values in options.items()}

    def _solve(self, train: TrainingSet, choice: Choice) -> ZeroShotPredictor:
        text_weight = choice.get("text_weight", 0)
        if self.random:
            return random_start(train, text_weight, self.settings.seed)
        predictor = closed_form(train, self._kernel(choice), choice["ridge"], choice["shrinkage"], text_weight)
        return shrink_to_mean(predictor, choice["prototype_spread"]) if "prototype_spread" in choice else predictor

    def _kernel(self, choice: Choice) -> Tensor:
        priors = [(choice[name], traits) for name, traits in self.priors.items()]
        return class_kernel(self.train.vectors[: len(self.train.seen)], priors)

    def _start(self, train: TrainingSet, choice: Choice) -> Start:
        predictor, share = self._solve(train, choice), train.unseen_share
        if train.pool is None:
            return Start(predictor)
        return Start(predictor, estimate_unseen_share(train, predictor) if share is None else share)

    def _objective(self, choice: Choice) -> Objective:
        settings = self.settings
        rank_all = settings.softmax == "all" or (settings.softmax == "auto" and self.train.pool is not None)
        return Objective(settings.scale, settings.batch_size, rank_all, choice.get("bias_weight", 0))

    def _descend(self, train: TrainingSet, start: Start, choice: Choice, run: Run | None = None) -> ZeroShotPredictor:
        if not (settings := self.settings).steps:
            return start.predictor
        objective = self._objective(choice)
        embedding = (
            Devise(train, start, objective, settings.seed) if self.random else Refinement(train, start, objective)
        )
        rate, decay = choice["learning_rate"], settings.weight_decay
        loop = LoopSettings(settings.steps, settings.seed, rate, decay, 0, settings.checkpoint_seconds)
        fit(embedding, loop, self.runtime, run if _can_continue(run, embedding) else None)
        return embedding.predictor()


def _can_continue(run: Run | None, embedding: nn.Module) -> bool:
    """A format 1 checkpoint of a random start holds other weights. Descent takes seconds, so it then starts over."""
    if not (run and (checkpoint := run.read_checkpoint())):
        return True
    stored = {name: tensor.shape for name, tensor in checkpoint[0].items() if name.startswith("model.")}
    return stored == {name: tensor.shape for name, tensor in embedding.state_dict(prefix="model.").items()}


def narrowed(options: Options, kept: Choice) -> Options:
    """Where there is still a choice, the value that `kept` has."""
    return {name: [kept[name]] if name in kept and len(values) > 1 else values for name, values in options.items()}
