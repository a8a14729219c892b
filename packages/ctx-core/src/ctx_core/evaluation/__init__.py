"""Measuring classifiers on the same episodes, with intervals."""

from ctx_core.evaluation.api import evaluate, evaluate_trained
from ctx_core.evaluation.protocol import Protocol
from ctx_core.evaluation.rows import Evaluation, Row
from ctx_core.evaluation.scoring import accuracy, score_episodes

__all__ = ["Evaluation", "Protocol", "Row", "accuracy", "evaluate", "evaluate_trained", "score_episodes"]
