"""Classification by ridge regression."""

from typing import Any, ClassVar

import numpy as np

from widemargin.base.partitioned import each
from widemargin.estimators.common.documentation import documented
from widemargin.estimators.common.rules import Rule
from widemargin.estimators.linear.base import LinearClassifier, LinearFit
from widemargin.estimators.linear.regression import Ridge, ridge_fits
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate


def _signs(codes: Array, classes: int) -> Array:
    """A column for each class, or for the second of two."""
    return np.where(codes[:, None] == np.arange(int(classes == 2), classes), 1.0, -1.0)


@documented
class RidgeClassifier(LinearClassifier):
    """Ridge regression on targets of 1 for a row's own class and -1 for the others.

    All the classes share one factorisation, so with many of them it is the fastest classifier.

    Parameters
    ----------
    alpha : float or array, default=1.0
        The strength of the penalty, or one for each column of the scores.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows. "balanced" gives all classes equal weight.
    positive, max_iter, solver, copy_X, random_state
        As for `Ridge`.
    {linear}
    classes_, class_weight_, n_iter_
        The classes that have any weight, the multiplier of each, and the passes or steps taken.
    """

    _rules: ClassVar[dict[str, Rule]] = Ridge._rules

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        warm_start: bool = False,
        time_limit: float | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.time_limit = time_limit

    def _solve(self, job: LinearFit, y: Any, weights: Array) -> tuple[Array, list[Certificate]]:
        labels = self._labels(y, weights)
        classes = len(labels.classes)
        Y, count = each(_signs, labels.codes, classes), 1 if classes == 2 else classes
        fits = ridge_fits(job, Y, count, labels.weights, self.alpha, positive=bool(self.positive))
        self.n_iter_ = np.array([fit.certificate.iterations for fit in fits], np.int32)
        return np.column_stack([fit.w for fit in fits]), [fit.certificate for fit in fits]

    def _keep(self, coef: Array, intercept: Array, y: Array) -> None:
        self.coef_ = coef[0] if len(coef) == 1 else coef  # as scikit-learn has it
        self.intercept_ = intercept if self.fit_intercept else 0.0
