"""Few-shot classifiers: batched functions that keep no episode state."""

from ctx_core.classifiers.base import BaseClassifier, Classifier, MulticlassClassifier, State
from ctx_core.classifiers.normalization import normalized
from ctx_core.classifiers.svm import SVM, distance_to_hyperplane
from ctx_core.classifiers.ways import ClassNames, Ways

__all__ = [
    "SVM",
    "BaseClassifier",
    "ClassNames",
    "Classifier",
    "MulticlassClassifier",
    "State",
    "Ways",
    "distance_to_hyperplane",
    "normalized",
]
