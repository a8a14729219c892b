"""Measuring classifiers on the same episodes, with intervals."""

from ctx_core.evaluation.api import evaluate, evaluate_trained
from ctx_core.evaluation.protocol import Protocol
from ctx_core.evaluation.rows import EpisodeResult, Evaluation, Row
from ctx_core.evaluation.scoring import accuracy, classify_episodes, score_episodes

__all__ = [
    "EpisodeResult",
    "Evaluation",
    "Protocol",
    "Row",
    "accuracy",
    "classify_episodes",
    "evaluate",
    "evaluate_trained",
    "score_episodes",
]
