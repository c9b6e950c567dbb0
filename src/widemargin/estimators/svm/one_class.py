"""Outlier detection."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from widemargin.estimators.common.documentation import documented
from widemargin.estimators.common.lazy import by_blocks
from widemargin.estimators.svm.base import KernelMachine
from widemargin.estimators.svm.formulations import one_class
from widemargin.estimators.svm.results import SolvedMachines
from widemargin.estimators.svm.training import KernelFit
from widemargin.native.memory import Array
from widemargin.predictors.heads import BoundaryHead


class Region(OutlierMixin, KernelMachine):  # type: ignore[misc]
    """Tells inliers from outliers by the sign of one function."""

    @by_blocks
    def decision_function(self, X: Any) -> Array:
        """Negative for outliers, and the more so the stranger they are."""
        return self._apply(X, "scores")

    @by_blocks
    def score_samples(self, X: Any) -> Array:
        """The decision function before its offset is taken off."""
        scores: Array = self.decision_function(X) + self.offset_
        return scores

    @by_blocks
    def predict(self, X: Any) -> Array:
        """1 for inliers and -1 for outliers."""
        return self._apply(X, "predict")

    @property
    def _head(self) -> BoundaryHead:
        return BoundaryHead()

    @property
    def offset_(self) -> Array:
        return np.asarray(-self.intercept_)


@documented
class OneClassSVM(Region):
    """Finds a region that holds most of the rows, and calls the rest outliers.

    It minimises |w|**2 / 2 + sum of weight * (max(0, offset - w.x) - nu offset). Rows on the
    boundary are inliers.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight lies outside the region.
    {kernel}

    Attributes
    ----------
    {attributes}
    offset_
        `decision_function` is `score_samples` less this.
    """

    _balanced: ClassVar[bool] = False

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to rows X; y is ignored. A row of weight k counts as k copies of it."""
        return self._fit(X, y, sample_weight)

    def _required_targets(self, y: Any) -> None:
        return None

    def _excess(self, scores: Array, targets: Array) -> Array:
        # The intercept favours the rows on the boundary, by up to half of tol.
        return np.asarray(self.tol / 2 * min(1.0, abs(self.intercept_[0])) - scores[:, 0])

    def _least_support(self, totals: Array) -> Array:
        return self.nu * totals

    def _solve(self, training: KernelFit, y: Any, weights: Array) -> SolvedMachines:
        nu, targets = float(self.nu), np.zeros(len(weights))
        return self._solve_one(training, targets, weights, lambda task: one_class(task, nu))
