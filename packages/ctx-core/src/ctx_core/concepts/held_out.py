"""Cross-validation over the examples, and what it says of the concept."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core import progress
from ctx_core.concepts.calibration import PlattScaling
from ctx_core.concepts.one_vs_rest import class_logits

Fit = Callable[[Tensor, Tensor], Callable[[Tensor], Tensor]]  # support and labels -> (features -> scores)
MOST_FOLDS, FEWEST_FOLDS = 10, 3
FOLD_BUDGET = 3000  # examples times heads that may be fitted over all folds, to keep large jobs quick
REPEATS = 3
DEPENDENCE = 1.6  # folds share their training examples, so the estimate varies as if there were this much fewer
USEFUL = 0.4  # of the way from chance to perfect
SUSPECT = 0.15  # an example is suspect when its label has less held-out probability than this share of the best


class Assessment(NamedTuple):
    """Balanced held-out accuracy and its 95% interval, in percent."""

    accuracy: float
    low: float
    high: float
    reliable: bool


def held_out_scores(fit: Fit, features: Tensor, labels: Tensor, groups: Tensor, heads: int) -> Tensor | None:
    """Scores [repeats, S, heads] of each example by a classifier that saw neither it nor its group; on the CPU.

    None if some class has a single group, which cannot be held out.
    """
    leaders = [groups[labels == label].unique() for label in labels.unique()]
    affordable = FOLD_BUDGET // (len(labels) * heads)
    if (folds := min(*map(len, leaders), MOST_FOLDS, max(FEWEST_FOLDS, affordable))) < 2:
        return None
    scores = torch.empty(max(1, min(REPEATS, affordable // folds // 2)), len(labels), heads)
    generator, fold_of = torch.Generator().manual_seed(0), torch.empty_like(groups)
    with progress.track("Holding examples out", len(scores) * folds) as advance:
        for repeat in scores:
            for own in leaders:
                fold_of[own] = torch.randperm(len(own), generator=generator) % folds
            for fold in range(folds):
                out = fold_of[groups] == fold
                repeat[out] = fit(features[~out], labels[~out])(features[out]).cpu()
                advance(1)
    return scores


def assess(log_probabilities: Tensor, labels: Tensor, groups: Tensor) -> Assessment:
    """From held-out [repeats, S, C]. Reliable means an interval above chance, and an accuracy that is of use."""
    weight = 1 / groups.bincount()[groups].double()  # a group counts once
    sizes = labels.bincount(weight)
    right = (log_probabilities.argmax(-1) == labels).double().mean(0)
    accuracy, classes = min(1.0, float((labels.bincount(weight * right) / sizes).mean())), len(sizes)
    low, high = wilson(accuracy, classes**2 / float(sizes.reciprocal().sum()) / DEPENDENCE)
    return Assessment(100 * accuracy, 100 * low, 100 * high, low > 1 / classes and is_useful(accuracy, classes))


def is_useful(accuracy: float, classes: int) -> bool:
    return accuracy >= USEFUL + (1 - USEFUL) / classes


def wilson(share: float, count: float, z: float = 1.96) -> tuple[float, float]:
    """Wilson's score interval for a share of `count` trials."""
    middle = (share * count + z * z / 2) / (count + z * z)
    half = z * math.sqrt(share * (1 - share) * count + z * z / 4) / (count + z * z)
    return max(0.0, min(share, middle - half)), min(1.0, max(share, middle + half))


def suspects(
    probabilities: Tensor, fit: Fit, calibration: PlattScaling, features: Tensor, labels: Tensor
) -> list[tuple[int, int, float]]:
    """The rows that look mislabelled, worst first, each with the class that it looks like and its probability.

    `probabilities` [S, C] are held out. One wrong label casts doubt on its rightly labelled neighbours, so all
    suspects are judged again by a classifier that saw none of them.
    """
    doubted = _own_share(probabilities, labels) < SUSPECT
    if not doubted.any() or len(labels[~doubted].unique()) < probabilities.shape[1]:
        return []
    again = class_logits(calibration(fit(features[~doubted], labels[~doubted])(features[doubted]))).exp().cpu()
    rows, share, (best, likely) = doubted.nonzero()[:, 0], _own_share(again, labels[doubted]), again.max(1)
    return [(int(rows[i]), int(likely[i]), float(best[i])) for i in share.argsort().tolist() if share[i] < SUSPECT]


def _own_share(probabilities: Tensor, labels: Tensor) -> Tensor:
    return probabilities.gather(1, labels[:, None])[:, 0] / probabilities.amax(1)
