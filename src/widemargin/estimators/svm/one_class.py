"""Outlier detection."""

from typing import Any, ClassVar, Self

import numpy as np

from widemargin.estimators.common.lazy import by_blocks
from widemargin.estimators.common.parameters import DualOptions, KernelOptions, with_parameters
from widemargin.estimators.common.scikit import OutlierMixin
from widemargin.estimators.svm.base import KernelMachine
from widemargin.estimators.svm.formulations import one_class
from widemargin.estimators.svm.results import SolvedMachines
from widemargin.estimators.svm.training import KernelFit
from widemargin.native.memory import Array
from widemargin.predictors.heads import BoundaryHead


class Region(OutlierMixin, KernelMachine):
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


@with_parameters
class OneClassSVM(KernelOptions, DualOptions, Region):
    """Finds a region that holds most of the rows, and calls the rest outliers.

    It minimises |w|**2 / 2 + sum of weight * (max(0, offset - w.x) - nu offset). Rows on the
    boundary are inliers.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight lies outside the region.

    Attributes
    ----------
    offset_
        `decision_function` is `score_samples` less this.
    """

    nu: float = 0.5

    _balanced: ClassVar[bool] = False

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
