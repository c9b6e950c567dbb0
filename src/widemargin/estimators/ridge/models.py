"""Least squares and logistic regression with a kernel."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from widemargin.base.partitioned import each, kept
from widemargin.base.validation import check_finite
from widemargin.estimators.common.documentation import documented
from widemargin.estimators.common.labels import Labels
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.ridge.base import RidgeMachine
from widemargin.estimators.ridge.classes import ScoredClasses
from widemargin.native.memory import Array
from widemargin.predictors.heads import ValueHead
from widemargin.solvers.kernel_ridge.losses import LogLoss, SmoothLoss


def _as_columns(y: Array) -> Array:
    Y = np.asarray(y, np.float64).reshape(len(y), -1)
    check_finite(np.abs(Y).max(axis=1), "y")
    return Y


@documented
class KernelRidge(MultiOutputMixin, Regressor, RidgeMachine):  # type: ignore[misc]
    """Kernel ridge regression: it minimises the sum of weight * (y - f(x))**2, plus alpha |f|**2.

    Parameters
    ----------
    alpha : float or array, default=1
        The strength of the penalty, or one for each target.
    fit_intercept : bool, default=False
        The intercept is never penalised.
    {ridge}
    """

    _several_targets: ClassVar[bool] = True

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        landmarks: Any = None,
        tol: float = 1e-8,
        cache_size: float = 1100,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.landmarks = landmarks
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.time_limit = time_limit
        self.warm_start = warm_start

    def _encoded(self, y: Any, weights: Any) -> tuple[Any, Any, Any, tuple[int, ...]]:
        strata = each(np.zeros_like, weights, np.intp)
        return kept(each(_as_columns, y)), strata, weights, tuple(y.shape[1:])

    @property
    def _head(self) -> ValueHead:
        return ValueHead(errors=self._errors, is_flat=self.dual_coef_.ndim == 1)

    def _function_count(self) -> int:
        return int(np.prod(self.dual_coef_.shape[1:]))


def _signs(codes: Array, classes: int) -> Array:
    return np.where(codes[:, None] == (np.arange(classes) if classes > 2 else 1), 1.0, -1.0)


class _RidgeClasses(ScoredClasses, RidgeMachine):
    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        landmarks: Any = None,
        tol: float = 1e-8,
        cache_size: float = 1100,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.landmarks = landmarks
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.time_limit = time_limit
        self.warm_start = warm_start

    def _encoded(self, y: Any, weights: Any) -> tuple[Any, Any, Any, tuple[int, ...]]:
        labels = Labels.of(y, weights, self.class_weight)
        self.classes_, self.class_weight_ = labels.classes, labels.multipliers
        count = len(labels.classes)
        if count > 2 and self._is_softmax:
            raise ValueError(f"Only binary classification is supported, but y has {count} classes.")
        shape = (count,) if count > 2 else ()
        return each(_signs, labels.codes, count), labels.codes, labels.weights, shape


@documented
class KernelRidgeClassifier(_RidgeClasses):
    """`KernelRidge` on targets of 1 for a row's own class and -1 for the others.

    Parameters
    ----------
    alpha : float, default=1
        The strength of the penalty.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows. "balanced" gives all classes equal weight.
    {ridge}
    classes_, class_weight_
        The classes that have any weight, and the multiplier of each.
    """


class KernelLogisticRegression(_RidgeClasses):
    """For two classes: it minimises the sum of weight * cross-entropy, plus alpha |f|**2 / 2.

    Its parameters and attributes are those of `KernelRidgeClassifier`. Scores are log-odds, and
    `loo_values_` are always estimates.
    """

    _loss: ClassVar[type[SmoothLoss]] = LogLoss
    _is_softmax = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
