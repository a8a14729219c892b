"""Chooses settings on the validation folds, one at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core import progress
from ctx_logic.zeroshot.metrics import Curve, best_shift
from ctx_logic.zeroshot.problem import Fold
from ctx_logic.zeroshot.scorer import Scorer

Choice = dict[str, float]
Options = Mapping[str, Sequence[float]]  # the default first
EVIDENCE = 1.0  # standard errors by which a value must beat the one it replaces
CLEAR_EVIDENCE = 2.0
ABSENT = -1e9


class Trial(NamedTuple):
    """How one choice did on each fold."""

    scores: list[Tensor]  # [N, K]; the truly unseen classes cannot win
    curves: list[Curve]

    @classmethod
    def of(cls, folds: Sequence[Fold], scorers: Sequence[Scorer]) -> "Trial":
        trial = cls([], [])
        for (problem, images, labels), scorer in zip(folds, scorers, strict=True):
            scores = scorer.scores(images, len(problem.seen)).masked_fill(~(problem.seen | problem.unseen), ABSENT)
            trial.scores.append(scores)
            trial.curves.append(Curve.sweep(scores, labels, problem.unseen))
        return trial

    @property
    def merit(self) -> Tensor:
        """[folds]: the mean of zsl and AUSUC, neither of which needs calibration."""
        return torch.tensor([(curve.zsl + curve.area) / 2 for curve in self.curves])

    def summary(self) -> dict[str, float]:
        zsl, ausuc = torch.tensor([(curve.zsl, curve.area) for curve in self.curves]).mean(0).tolist()
        return {"zsl": zsl, "ausuc": ausuc}


def search(
    options: Options, attempt: Callable[[Choice], Trial], given: Choice, passes: int = 1
) -> tuple[Choice, Trial]:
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
                    gains = trial.merit - best.merit
                    if gains.mean() > EVIDENCE * gains.std() / len(gains) ** 0.5:
                        choice, best = candidate, trial
                    elif gains.mean() < 0:
                        break
                if choice is not before:
                    break
    return choice, best


def earned(name: str, values: Sequence[float], attempt: Callable[[Choice], Trial], given: Choice) -> Choice:
    """The first value, unless another is clearly better in zsl."""
    trials = [attempt(given | {name: value}) for value in values]
    zsl = torch.tensor([[curve.zsl for curve in trial.curves] for trial in trials])
    gains = zsl - zsl[0]
    surely = gains.mean(1) - CLEAR_EVIDENCE * gains.std(1) / gains.shape[1] ** 0.5
    return given | {name: values[int((gains.mean(1) * (surely > 0)).argmax())]}


def calibrate(folds: Sequence[Fold], trial: Trial) -> tuple[float, float]:
    """The shift of the seen scores with the best harmonic mean, and the scale with the least cross-entropy."""
    shift = best_shift(trial.curves)
    folds = folds[: len(trial.scores)]
    shifted = torch.cat([scores - shift * fold.problem.seen for fold, scores in zip(folds, trial.scores, strict=True)])
    labels = torch.cat([fold.labels for fold in folds])
    # One more image than there are is taken to be wrong, so that folds without a mistake still give a finite scale.
    spread = float(shifted[shifted > ABSENT / 2].std().clamp(min=1e-6))
    target = shifted.gather(1, labels[:, None]).mean() - spread / len(labels)
    low, high = 1e-2 / spread, 1e3 / spread
    for _ in range(12):  # the loss is convex in the scale, and least where the expected score is the label's
        scale = (low * high) ** 0.5
        expected = ((scale * shifted).softmax(1) * shifted).sum(1).mean()
        low, high = (scale, high) if expected < target else (low, scale)
    return shift, scale
