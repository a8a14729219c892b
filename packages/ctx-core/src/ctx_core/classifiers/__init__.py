"""Few-shot classifiers: batched functions that keep no episode state."""

from ctx_core.classifiers.base import BaseClassifier, Classifier, State
from ctx_core.classifiers.normalization import normalized
from ctx_core.classifiers.svm import SVM, distance_to_hyperplane

__all__ = ["SVM", "BaseClassifier", "Classifier", "State", "distance_to_hyperplane", "normalized"]
