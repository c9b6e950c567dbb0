"""Least squares, with and without a ridge."""

from typing import Any

import numpy as np

from widemargin.base.partitioned import Partitioned, each
from widemargin.base.progress import ProgressBar
from widemargin.base.validation import check_finite
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.common.parameters import (
    FitOptions,
    RidgeOptions,
    SquaresOptions,
    with_parameters,
)
from widemargin.estimators.common.rules import LINEAR_RULES, NONE, NOT_NEGATIVE, one_of, whole
from widemargin.estimators.common.scikit import MultiOutputMixin
from widemargin.estimators.linear.base import LinearFit
from widemargin.estimators.linear.incremental import IncrementalRegressor
from widemargin.estimators.linear.incremental_squares import IncrementalLeastSquares
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team
from widemargin.predictors.heads import ValueHead
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.least_squares.condensing import least_squares_of
from widemargin.solvers.least_squares.solver import (
    MOST_COLUMNS,
    Fit,
    LeastSquaresSolver,
    NotFiniteError,
)

_SURVEYED_BELOW = 1 << 22  # entries of X
_SOLVERS = "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"


def checked_targets(y: Array) -> Array:
    Y = np.asarray(y, np.float64).reshape(len(y), -1)
    for target, column in enumerate(Y.T):
        check_finite(column, "y" if y.ndim == 1 else f"y, column {target},")
    return Y


def ridge_fits(
    job: LinearFit, Y: Array, count: int, weights: Array, alpha: Any, *, positive: bool
) -> list[Fit]:
    """One for each of the `count` columns of Y."""
    alphas = np.ravel(alpha).astype(np.float64)
    if len(alphas) not in (1, count):
        raise ValueError(f"alpha has {len(alphas)} penalties, but y has {count} targets.")
    if "factors" not in job.shared:
        job.shared["factors"] = least_squares_of(job.design, Y, weights)
    job.shared["l2"] = None if positive else alphas
    solver, start, fits = job.shared["factors"], job.start(count), []
    for target, strength in enumerate(np.broadcast_to(alphas, count).tolist()):
        guess, settings = None if start is None else start[:, target], job.settings(1 / count)
        fits.append(solver.solve(target, strength, settings, guess, positive=positive))
    return fits


class LeastSquaresModel(
    SquaresOptions,
    FitOptions,
    IncrementalRegressor,
    MultiOutputMixin,
    Regressor,
    IncrementalLeastSquares,
):
    _several_targets = True
    _rules = LINEAR_RULES | {
        "tol": NOT_NEGATIVE,
        "solver": one_of(*_SOLVERS),
        "max_iter": NONE | whole(1),
    }

    @property
    def _head(self) -> ValueHead:
        return ValueHead(is_flat=self.coef_.ndim == 1)

    def _describe(self, solver: LeastSquaresSolver, fits: list[Fit]) -> None:
        """Set the fitted attributes that are the subclass's own."""
        raise NotImplementedError

    def _check_finite(self, X: Matrix, weights: Array, team: Team) -> None:
        # The Gram matrix shows a bad value anyway, which saves a pass over a large X.
        if X.size < _SURVEYED_BELOW or X.shape[1] > MOST_COLUMNS or self.positive:
            super()._check_finite(X, weights, team)

    def _learn(
        self, X: Any, y: Any, weights: Array, team: Team, bar: ProgressBar, *, is_copy: bool
    ) -> None:
        try:
            super()._learn(X, y, weights, team, bar, is_copy=is_copy)
        except NotFiniteError:
            if not isinstance(X, Partitioned):  # whose blocks have all been checked
                super()._check_finite(X, weights, team)
            raise

    def _solve(self, job: LinearFit, y: Any, weights: Array) -> tuple[Array, list[Certificate]]:
        Y, count = each(checked_targets, y), 1 if y.ndim == 1 else y.shape[1]
        alpha = getattr(self, "alpha", 0.0)
        fits = ridge_fits(job, Y, count, weights, alpha, positive=bool(self.positive))
        self._describe(job.shared["factors"], fits)
        return np.column_stack([fit.w for fit in fits]), [fit.certificate for fit in fits]

    def _keep(self, coef: Array, intercept: Array, y: Array) -> None:
        self.coef_ = coef[0] if y.ndim == 1 else coef
        self.intercept_ = (
            (intercept[0] if y.ndim == 1 else intercept) if self.fit_intercept else 0.0
        )


@with_parameters
class LinearRegression(LeastSquaresModel):
    """Least squares: it minimises the sum of weight * (y - f(x))**2.

    If columns are collinear, it gives the solution of least norm. Whether they are is decided
    after centring and scaling them, so their units do not matter.

    Attributes
    ----------
    rank_, singular_
        Of the centred X, for up to 1,500 columns and without `positive`.
    """

    tol: float = 1e-6

    def _describe(self, solver: LeastSquaresSolver, fits: list[Fit]) -> None:
        for name in "rank_", "singular_":
            self.__dict__.pop(name, None)
        if fits[0].rank is not None:
            self.rank_, self.singular_ = fits[0].rank, solver.singular_values()


@with_parameters
class Ridge(RidgeOptions, LeastSquaresModel):
    """Ridge regression: it minimises the sum of weight * (y - f(x))**2, plus alpha |w|**2."""

    def _describe(self, solver: LeastSquaresSolver, fits: list[Fit]) -> None:
        self.n_iter_ = np.array([fit.certificate.iterations for fit in fits], np.int32)

    def _keep(self, coef: Array, intercept: Array, y: Array) -> None:
        super()._keep(coef, intercept, y)
        self.coef_ = coef[0] if len(coef) == 1 else coef  # as scikit-learn has it
