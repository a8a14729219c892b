"""From a library's scores to one label for each image, and a verdict on them all."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.concepts.verdict import Verdict
from ctx_core.errors import CtxError
from ctx_core.predictors import NONE, Judge, Predictor, log_odds

AT_ONCE = 16384  # rows, since each may have thousands of classes


class Decisions(NamedTuple):
    """[N] each."""

    logit: Tensor  # of the probability that is reported
    label: Tensor  # an index into `labels_of(predictor)`
    match: Tensor
    margin: Tensor  # how far the label is from changing

    def take(self, rows: Tensor) -> "Decisions":
        return Decisions(*(column[rows] for column in self))


class Wishes(NamedTuple):
    """What the user asks of the matches."""

    prior: float | None = None
    threshold: float | None = None

    def check(self, predictor: Predictor) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise CtxError(f"`threshold` {self.threshold:g} must lie between 0 and 1: for 90%, give 0.9.")
        if self.prior is not None and not 0 < self.prior < 1:
            raise CtxError(f"`prior` {self.prior:g} must lie between 0 and 1: for one image in fifty, give 0.02.")
        if self.prior is not None and predictor.even_odds is None:
            raise CtxError("`prior` is the share of positives, so it needs one yes-or-no concept or a rule.")


def labels_of(predictor: Predictor) -> list[str]:
    if predictor.even_odds is not None:
        return list(predictor.classes)
    return [*predictor.classes, NONE] if predictor.exclusive else [NONE, *predictor.classes]


def decide(predictor: Predictor, judge: Judge, scores: Tensor, wishes: Wishes) -> tuple[Decisions, float]:
    """For all of a library's scores [N, K]; and the probability above which an image matches."""
    shift = _shift(judge, wishes.prior)

    def at(threshold: float | None) -> Decisions:
        cut = None if threshold is None else float(torch.tensor(threshold, dtype=torch.float64).logit())
        parts = (_decide(predictor, judge, judge.log_probabilities(some), shift, cut) for some in scores.split(AT_ONCE))
        return Decisions(*map(torch.cat, zip(*parts, strict=True)))

    decisions = at(wishes.threshold)
    if decisions.logit.isnan().any():
        raise CtxError("The concept or run gives NaN for these images. Learn or train it again.")
    if wishes.threshold is not None:
        return decisions, wishes.threshold
    if judge.doubt is None or (predictor.exclusive and predictor.even_odds is None):
        return decisions, 0.5
    threshold = _best_for_f1(decisions.logit.sigmoid(), judge.threshold)
    return at(threshold), threshold


def verdict_on(decisions: Decisions, judge: Judge, starts: Tensor) -> Verdict | None:
    """`starts` [N] marks the first row of each file: a video counts once, by its best frame."""
    if judge.doubt is None:
        return None
    logits, matched = decisions.logit, decisions.match
    if not starts.all():
        files, count = starts.cumsum(0) - 1, int(starts.sum())
        logits = logits.new_full((count,), -math.inf).scatter_reduce(0, files, logits, "amax")
        matched = files[matched].bincount(minlength=count) > 0
    return Verdict.of(logits, matched, judge.doubt, judge.caveat)


def _decide(predictor: Predictor, judge: Judge, logs: Tensor, shift: float, cut: float | None) -> Decisions:
    """Yes or no; or the likeliest tag, if its logit passes the cut; or the likeliest class, if it beats none."""
    if predictor.even_odds is not None or not predictor.exclusive:
        best, index = logs.max(1)
        logit = logs[:, 1] - logs[:, 0] + shift if predictor.exclusive else best - (-best.expm1()).log()
        match, label = logit > (cut or 0), 1 if predictor.exclusive else index + 1
        return Decisions(logit, label * match, match, (logit - (cut or 0)).abs())
    count = len(predictor.classes)
    logs, none = F.pad(logs, (0, count + 1 - logs.shape[1]), value=-100), count if judge.none is None else judge.none
    best, index = logs.index_fill(1, torch.tensor(none), -math.inf).max(1)
    logit = log_odds(logs).gather(1, index[:, None])[:, 0]
    match = best > logs[:, none] if cut is None else logit > cut
    return Decisions(logit, index.where(match, none), match, -logs.topk(2).values.diff()[:, 0])


def _shift(judge: Judge, prior: float | None) -> float:
    """By Bayes' rule, a change of prior adds a constant to every logit. None moves what is certain."""
    if prior is None or not math.isfinite(assumed := float(judge.prior.diff())):
        return 0.0
    return math.log(prior / (1 - prior)) - assumed


def _best_for_f1(probabilities: Tensor, least: float) -> float:
    """Half the best expected F1, which is the probability from which a match raises it; or `least`."""
    right = probabilities[probabilities > least].sort(descending=True).values.cumsum(0)
    halves = right / (torch.arange(1, len(right) + 1) + probabilities.sum())
    return max(least, float(halves.max())) if len(right) else least
