"""Few-shot classifiers: batched functions that keep no episode state."""

from ctx_core.classifiers.base import Classifier, checked_scores
from ctx_core.classifiers.normalization import NORMS, Statistics, normalized

__all__ = ["NORMS", "Classifier", "Statistics", "checked_scores", "normalized"]
