"""`auto` as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ctx_core.classifiers.auto import Auto
from ctx_core.concepts.examples import MAX_EXAMPLES
from ctx_core.concepts.one_vs_rest import class_logits, class_scores, sides_of
from ctx_core.resolve.models import load_backbone
from ctx_core.runtime import Runtime


class ConceptClassifier(ClassifierMixin, BaseEstimator):
    """A few-shot classifier of features, whose probabilities take all classes to be equally common.

    Name the `backbone` that made the features and, if it reads text, words are used too, `hints` among them.
    Of two classes the second is the concept, and the first may be a mixture of anything else.
    """

    def __init__(self, backbone: str | None = None, hints: Sequence[str] = (), device: str = "cpu") -> None:
        self.backbone, self.hints, self.device = backbone, hints, device

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, targets = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and at least two are needed.")
        if len(labels) > MAX_EXAMPLES:
            raise ValueError(f"X has {len(labels):,} samples, and at most {MAX_EXAMPLES:,} are allowed.")
        auto = Auto(load_backbone(self.backbone) if self.backbone else None, self.hints)
        support = self._tensor(features)
        sides = sides_of(torch.tensor(labels), len(self.classes_) == 2).to(support.device)
        self.fitted_ = auto.fit(support, sides), support, sides
        return self

    def predict_log_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        features = self._tensor(validate_data(self, X, dtype=np.float64, reset=False))
        return (
            class_logits(torch.cat([class_scores(Auto(), *self.fitted_, some) for some in features.split(4096)]))
            .cpu()
            .numpy()
        )

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """The logit of the second of two classes, or the log probability of each of more."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_log_proba(X).argmax(1)
        return self.classes_[best]

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=Runtime.choose(self.device).device)
