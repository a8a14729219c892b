"""The contract of a classifier."""

from typing import Protocol

from torch import Tensor

from ctx_core.errors import CtxError


class Classifier(Protocol):
    """Scores [B, Q] from support [B, S, D], labels [B, S] and query [B, Q, D]. Above zero means positive.

    Labels are 1 (positive), 0 (negative) or -1 (padding, which must change nothing). Two attributes are optional:

    - `norm`, text: it takes raw features and normalizes them itself, in the way this names.
    - `standardized(support, labels, query)`: a faster equivalent of standardizing first.
    """

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor: ...


def checked_scores(name: str, scores: Tensor, query: Tensor) -> Tensor:
    if scores.shape != query.shape[:2]:
        raise CtxError(f"The classifier {name} gave shape {list(scores.shape)}, not {list(query.shape[:2])}.")
    if not scores.isfinite().all():
        raise CtxError(f"The classifier {name} gave NaN or infinite scores.")
    return scores
