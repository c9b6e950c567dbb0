"""Least squares and logistic regression with a kernel."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from widemargin.base.partitioned import each, kept
from widemargin.estimators.common.labels import Labels
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.common.parameters import ClassOptions, with_parameters
from widemargin.estimators.common.scikit import MultiOutputMixin
from widemargin.estimators.linear.regression import checked_targets
from widemargin.estimators.ridge.base import RidgeMachine
from widemargin.estimators.ridge.classes import ScoredClasses
from widemargin.native.memory import Array
from widemargin.predictors.heads import ValueHead
from widemargin.solvers.kernel_ridge.losses import LogLoss, SmoothLoss


@with_parameters
class KernelRidge(MultiOutputMixin, Regressor, RidgeMachine):
    """Kernel ridge regression: it minimises the sum of weight * (y - f(x))**2, plus alpha |f|**2.

    Unlike the other estimators, it has no intercept by default.
    """

    fit_intercept: bool = False

    _several_targets = True

    def _encoded(self, y: Any, weights: Any) -> tuple[Any, Any, Any, tuple[int, ...]]:
        strata = each(np.zeros_like, weights, np.intp)
        return kept(each(checked_targets, y)), strata, weights, tuple(y.shape[1:])

    @property
    def _head(self) -> ValueHead:
        return ValueHead(errors=self._errors, is_flat=self.dual_coef_.ndim == 1)

    def _function_count(self) -> int:
        return int(np.prod(self.dual_coef_.shape[1:]))


def _signs(codes: Array, classes: int) -> Array:
    return np.where(codes[:, None] == (np.arange(classes) if classes > 2 else 1), 1.0, -1.0)


class _RidgeClasses(ClassOptions, ScoredClasses, RidgeMachine):
    def _encoded(self, y: Any, weights: Any) -> tuple[Any, Any, Any, tuple[int, ...]]:
        labels = Labels.of(y, weights, self.class_weight)
        self.classes_, self.class_weight_ = labels.classes, labels.multipliers
        count = len(labels.classes)
        if count > 2 and self._is_softmax:
            raise ValueError(f"Only binary classification is supported, but y has {count} classes.")
        shape = (count,) if count > 2 else ()
        return each(_signs, labels.codes, count), labels.codes, labels.weights, shape


@with_parameters
class KernelRidgeClassifier(_RidgeClasses):
    """`KernelRidge` on targets of 1 for a row's own class and -1 for the others."""


@with_parameters
class KernelLogisticRegression(_RidgeClasses):
    """For two classes: it minimises the sum of weight * cross-entropy, plus alpha |f|**2 / 2.

    Scores are log-odds, and `loo_values_` are always estimates.
    """

    _loss: ClassVar[type[SmoothLoss]] = LogLoss
    _is_softmax = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
