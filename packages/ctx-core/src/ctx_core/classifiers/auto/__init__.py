"""The default classifier: a Gaussian process that also tries words as hypotheses, with calibrated logits."""

from ctx_core.classifiers.auto.boundary import Boundary
from ctx_core.classifiers.auto.classifier import Auto

__all__ = ["Auto", "Boundary"]
