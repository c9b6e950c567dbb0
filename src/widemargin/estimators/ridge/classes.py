"""scikit-learn's classifier interface over a kernel function for each class."""

from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.utils.metaestimators import available_if

from widemargin.estimators.common.lazy import Classifier, by_blocks
from widemargin.estimators.svm.base import KernelMachine
from widemargin.native.memory import Array
from widemargin.predictors.heads import ClassScores


class ScoredClasses(Classifier, KernelMachine):
    """The class with the highest score wins. Two classes share one function."""

    classes_: Array
    _is_softmax: bool = False  # whether the scores are log-odds

    @by_blocks
    def decision_function(self, X: Any) -> Array:
        """A score for each class; with two classes, one that is positive for the second."""
        return self._apply(X, "scores")

    @by_blocks
    def predict(self, X: Any) -> Array:
        """Each row's class."""
        return self._apply(X, "predict")

    @available_if(lambda model: model._is_softmax)  # type: ignore[untyped-decorator]
    @by_blocks
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, with columns as in `classes_`."""
        return self._apply(X, "probabilities")

    @available_if(lambda model: model._is_softmax)  # type: ignore[untyped-decorator]
    @by_blocks
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.asarray(log_softmax(self._apply(X, "logits"), axis=1))

    @property
    def _head(self) -> ClassScores:
        return ClassScores(self.classes_, is_softmax=self._is_softmax)

    def _function_count(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        return super()._expected_shapes() | {"classes_": (max(len(self.classes_), 2),)}
