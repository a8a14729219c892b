"""Chooses settings on the validation folds, one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core import progress
from ctx_core.results import Cell
from ctx_logic.zeroshot.metrics import Curve, best_shift
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.settings import ZeroShotSettings
from ctx_logic.zeroshot.training_set import Fold, TrainingSet

Choice = dict[str, float]
Options = dict[str, Sequence[float]]  # each setting's candidates, the default first
RIDGE = (2, 0.03, 0.1, 0.3, 1, 4, 10, 30)
SHRINKAGE = (1, 0.01, 0.03, 0.1, 0.3, 3, 10, 100)
TEXT_WEIGHT = (8, 0, 1, 2, 4, 16, 32, 100)
STANDARD_ERRORS = 1.0  # by which a value must beat the one it replaces
SIGNIFICANT_ERRORS = 2.0
ABSENT = -1e9


class Trial(NamedTuple):
    """How one choice did on each fold."""

    scores: list[Tensor]  # [N, K]; the truly unseen classes cannot win
    curves: list[Curve]

    @property
    def score(self) -> Tensor:
        """[folds]: the mean of zsl and AUSUC, neither of which needs calibration."""
        return torch.tensor([(curve.zsl + curve.area) / 2 for curve in self.curves])

    def summary(self) -> dict[str, float]:
        zsl, ausuc = torch.tensor([(curve.zsl, curve.area) for curve in self.curves]).mean(0).tolist()
        return {"zsl": zsl, "ausuc": ausuc}


Attempt = Callable[[Choice], Trial]


@dataclass
class Learned:
    predictor: ZeroShotPredictor
    choice: Choice  # every setting that validation chooses, whether it did or the user gave it
    validation: dict[str, float]
    shift: float  # of calibrated stacking, whether or not the predictor applies it
    unseen_share: float | None = None  # of the pool
    satisfaction: list[list[Cell]] = field(default_factory=list)  # rule, formula, percentage on the test images


def options_for(settings: ZeroShotSettings, **candidates: Sequence[float]) -> Options:
    """A setting that the user gave has only that candidate."""
    given = vars(settings)
    return {name: values if given.get(name) is None else [given[name]] for name, values in candidates.items()}


def regression_options(train: TrainingSet, settings: ZeroShotSettings) -> Options:
    text = {"text_weight": TEXT_WEIGHT} if train.images.text.shape[1] > 1 else {}
    return options_for(settings, **text, ridge=RIDGE, shrinkage=SHRINKAGE)


def trying(folds: Sequence[Fold], learn: Callable[[TrainingSet, Choice], ZeroShotPredictor]) -> Attempt:
    """Tries a choice by learning with it on each fold."""

    def attempt(choice: Choice) -> Trial:
        trial = Trial([], [])
        for train, images, labels in folds:
            scores = learn(train, choice).scores(images).masked_fill(~(train.seen | train.unseen), ABSENT)
            trial.scores.append(scores)
            trial.curves.append(Curve.sweep(scores, labels, train.unseen))
        return trial

    return attempt


def search(options: Options, attempt: Attempt, given: Choice, passes: int = 1) -> tuple[Choice, Trial]:
    """Coordinate ascent from the defaults: each setting walks down, then up, its sorted values while that helps."""
    choice = given | {name: values[0] for name, values in options.items()}
    with progress.track("Validating", None) as advance:
        best, tried = attempt(choice), [choice]
        for name, values in [*options.items()] * passes:
            lower = sorted((value for value in values if value < choice[name]), reverse=True)
            for direction in (lower, sorted(value for value in values if value > choice[name])):
                before = choice
                for candidate in (before | {name: value} for value in direction):
                    if candidate in tried:
                        break
                    trial = attempt(candidate)
                    tried.append(candidate)
                    advance(1)
                    gains = trial.score - best.score
                    if gains.mean() > STANDARD_ERRORS * gains.std() / len(gains) ** 0.5:
                        choice, best = candidate, trial
                    elif gains.mean() < 0:
                        break
                if choice is not before:
                    break
    return choice, best


def significant_best(name: str, values: Sequence[float], attempt: Attempt, given: Choice) -> Choice:
    """The first value, unless another is significantly better in zsl."""
    trials = [attempt(given | {name: value}) for value in values]
    zsl = torch.tensor([[curve.zsl for curve in trial.curves] for trial in trials])
    gains = zsl - zsl[0]
    surely = gains.mean(1) - SIGNIFICANT_ERRORS * gains.std(1) / gains.shape[1] ** 0.5
    return given | {name: values[int((gains.mean(1) * (surely > 0)).argmax())]}


def calibrated(
    predictor: ZeroShotPredictor, choice: Choice, folds: Sequence[Fold], trial: Trial, stacking: bool
) -> Learned:
    """With the scale of least cross-entropy and, if `stacking`, the seen scores' shift of best harmonic mean."""
    best = best_shift(trial.curves)
    shift = best if stacking else 0.0
    shifted = torch.cat([scores - shift * fold.train.seen for fold, scores in zip(folds, trial.scores, strict=True)])
    labels = torch.cat([fold.labels for fold in folds])
    # One more image than there are is taken to be wrong, so that folds without a mistake still give a finite scale.
    spread = float(shifted[shifted > ABSENT / 2].std().clamp(min=1e-6))
    target = shifted.gather(1, labels[:, None]).mean() - spread / len(labels)
    low, high = 1e-2 / spread, 1e3 / spread
    for _ in range(12):  # the loss is convex in the scale, and least where the expected score is the label's
        scale = (low * high) ** 0.5
        expected = ((scale * shifted).softmax(1) * shifted).sum(1).mean()
        low, high = (scale, high) if expected < target else (low, scale)
    return Learned(replace(predictor, shift=shift, scale=scale), choice, trial.summary(), best)
