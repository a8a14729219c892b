"""From a predictor's log-probabilities to one label for each image."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.predictors import Predictor, log_odds

NONE = "none"


class Decisions(NamedTuple):
    """[N] each."""

    logit: Tensor  # of the probability that is reported
    label: Tensor  # an index into `labels_of(predictor)`
    match: Tensor
    margin: Tensor  # how far the label is from changing


def labels_of(predictor: Predictor) -> list[str]:
    return [*([] if predictor.exclusive else [NONE]), *predictor.classes]


def decide(predictor: Predictor, logs: Tensor, shift: float) -> Decisions:
    """Yes or no, after adding `shift` to the logit; or else the likeliest class, which for tags must pass 50%."""
    if predictor.even_odds is not None:
        logit = logs[:, 1] - logs[:, 0] + shift
        return Decisions(logit, (logit > 0).long(), logit > 0, logit.abs())
    if not predictor.exclusive:
        best, index = logs.max(1)
        logit = best - (-best.expm1()).log()
        return Decisions(logit, (index + 1) * (logit > 0), logit > 0, logit.abs())
    padded = F.pad(logs, (0, 1), value=-100)  # there may be only one class
    top, index = padded.topk(2)
    logit = log_odds(padded).gather(1, index[:, :1])[:, 0]
    return Decisions(logit, index[:, 0], torch.ones_like(logit, dtype=torch.bool), top[:, 0] - top[:, 1])
