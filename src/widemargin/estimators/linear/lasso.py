"""Least squares with an L1 penalty, which sets coefficients to zero."""

from dataclasses import field
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.base.partitioned import each
from widemargin.base.validation import checked_weights
from widemargin.estimators.common.parameters import LassoOptions, with_parameters
from widemargin.estimators.common.rules import (
    LINEAR_RULES,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    check_parameters,
    one_of,
    several,
)
from widemargin.estimators.linear.base import LinearFit, LinearModel
from widemargin.estimators.linear.paths import heaviest_l1, lasso_path
from widemargin.estimators.linear.regression import LeastSquaresModel, checked_targets
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team, single_threaded_blas
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.lasso.solver import ElasticNetSolver
from widemargin.solvers.least_squares.solver import LeastSquaresSolver
from widemargin.solvers.linear.problem import Penalty

GRID_RULES = {"eps": POSITIVE, "alphas": several(NOT_NEGATIVE, or_count=True)}
_SMALLEST = float(np.finfo(np.float64).resolution)


def alpha_grid(
    model: "ElasticNet", X: Matrix, y: Array, weights: Array, alphas: Any, eps: float
) -> Array:
    """Falling values: those given, or so many from the one that keeps no column to `eps` of it."""
    if np.ndim(alphas):
        return np.sort(np.asarray(alphas, np.float64))[::-1]
    if not model.l1_ratio:
        raise ValueError(
            "With l1_ratio=0 no alpha sets every coefficient to zero, so there is no automatic "
            "grid. Give a list of alphas, or use RidgeCV."
        )
    options = {"intercept": model.fit_intercept, "positive": model.positive}
    top = heaviest_l1(X, y[:, None], weights, **options) / (weights.sum() * model.l1_ratio)
    return np.geomspace(top, top * eps, alphas) if top > _SMALLEST else np.full(alphas, _SMALLEST)


@with_parameters
class ElasticNet(LassoOptions, LeastSquaresModel):
    """Least squares with both penalties, which keeps few columns but correlated ones together.

    It minimises the weighted mean of (y - f(x))**2 / 2, plus
    alpha * (l1_ratio |w|_1 + (1 - l1_ratio) |w|**2 / 2). Each target has its own fit.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    l1_ratio : float, default=0.5
        The share of the penalty that is L1.

    Attributes
    ----------
    sparse_coef_
        `coef_` as a sparse matrix.
    """

    alpha: float = field(default=1.0, kw_only=False)
    l1_ratio: float = 0.5

    _rules = LINEAR_RULES | {
        "alpha": NOT_NEGATIVE,
        "l1_ratio": SHARE,
        "tol": NOT_NEGATIVE,
        "selection": one_of("cyclic", "random"),
    }

    @classmethod
    def path(
        cls,
        X: Any,
        y: Any,
        *,
        alphas: Any = 100,
        eps: float = 1e-3,
        sample_weight: Any = None,
        **parameters: Any,
    ) -> tuple[Array, Array, Array]:
        """The falling alphas, a column of coefficients for each, and their absolute gaps.

        `alphas` and `eps` are as for `LassoCV`, and the other parameters are the estimator's. As in
        scikit-learn, there is no intercept unless `fit_intercept=True` is among them.
        """
        parameters.setdefault("fit_intercept", False)
        model = cls(**parameters)
        check_parameters(model, model._rules)
        check_parameters(SimpleNamespace(alphas=alphas, eps=eps), GRID_RULES, "path")
        X = model._checked_rows(X, reset=True)
        Y = checked_targets(model._checked_targets(y, X))
        if Y.shape[1] > 1:
            raise ValueError(f"A path is for one target, but y has {Y.shape[1]}.")
        weights = checked_weights(sample_weight, len(Y))
        model._check_finite(X, weights, Team(1))
        grid = alpha_grid(model, X, Y[:, 0], weights, alphas, eps)
        coefs, proofs = np.empty((len(grid), X.shape[1])), []
        with single_threaded_blas():
            for k, point in enumerate(lasso_path(model, X, Y[:, 0], grid.tolist(), weights)):
                coefs[k] = point.coef_
                proofs.append(point.certificate_)
        model.certificate_ = Certificate._of_all(proofs)
        model._advise(X)
        return grid, coefs.T, np.array([proof.primal - proof.dual for proof in proofs])

    @property
    def sparse_coef_(self) -> Any:
        return sp.csr_matrix(np.atleast_2d(self.coef_))

    def _check_finite(self, X: Matrix, weights: Array, team: Team) -> None:
        LinearModel._check_finite(self, X, weights, team)  # no Gram matrix may come to do it

    def _is_factor_cheap(self, solver: Any) -> bool:
        return isinstance(solver, LeastSquaresSolver) and solver.has_moments

    def _penalty(self, alpha: float) -> Penalty:
        share = float(self.l1_ratio)
        return Penalty(alpha * (1 - share), alpha * share, bool(self.positive))

    def _solve(self, job: LinearFit, y: Any, weights: Array) -> tuple[Array, list[Certificate]]:
        penalty, count = self._penalty(float(self.alpha)), 1 if y.ndim == 1 else y.shape[1]
        if "solver" not in job.shared:
            Y = each(checked_targets, y)
            job.shared["solver"] = ElasticNetSolver(job.design, Y, weights, count)
        solver, start, fits = job.shared["solver"], job.start(count), []
        job.shared.update(factors=solver.plain, l2=None)
        for target in range(count):
            guess = None if start is None else start[:, target]
            fits.append(solver.solve(target, penalty, job.settings(1 / count), guess))
        proofs = [fit.certificate for fit in fits]
        # As in scikit-learn, a start that is already optimal takes a step to check.
        steps, gaps = [max(p.iterations, 1) for p in proofs], [p.primal - p.dual for p in proofs]
        self.n_iter_: Any = steps[0] if count == 1 else steps
        self.dual_gap_: Any = gaps[0] if count == 1 else np.array(gaps)
        return np.column_stack([fit.w for fit in fits]), proofs

    def _keep(self, coef: Array, intercept: Array, y: Array) -> None:
        super()._keep(coef, intercept, y)
        self.coef_ = coef[0] if len(coef) == 1 else coef  # as scikit-learn has it


@with_parameters
class Lasso(ElasticNet):
    """Least squares that keeps few of the columns.

    It minimises the weighted mean of (y - f(x))**2 / 2, plus alpha |w|_1. Each target has its own
    fit.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. A larger one keeps fewer columns.
    """

    l1_ratio: float = field(default=1.0, init=False)
