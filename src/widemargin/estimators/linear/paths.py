"""A linear model along a path of C or alpha, for the price of a few fits."""

import copy
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.base.progress import ProgressBar
from widemargin.base.validation import checked_statistics, checked_weights
from widemargin.estimators.common.budgets import deadline_of
from widemargin.estimators.common.rules import check_parameters
from widemargin.estimators.linear.base import LinearModel
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, without_empty_columns
from widemargin.native.threads import Team, thread_count
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.lasso.solver import ElasticNetSolver
from widemargin.solvers.limits import Limits
from widemargin.solvers.linear.newton import LinearSettings
from widemargin.solvers.linear.steps import PathMemory


def heaviest_l1(
    X: Matrix, Y: Array, weights: Array, *, intercept: bool = True, positive: bool = False
) -> float:
    """The least L1 penalty that keeps every coefficient at zero, for a loss summed over the rows.

    Y holds the targets of half the squared error, or the classes' indicators for cross-entropy.
    """
    design = StoredDesign.of(without_empty_columns(X)[1], weights, Team(1), intercept=intercept)
    residuals = Y - np.average(Y, axis=0, weights=weights) * intercept
    pull = design.transposed_times(weights[:, None] * residuals)[:-1]
    return float((pull if positive else np.abs(pull)).max(initial=0))


def fit_path(
    model: LinearModel, X: Any, y: Any, values: Sequence[float], sample_weight: Any = None
) -> Generator[LinearModel, None, None]:
    """A fitted copy of `model` for each value of its C, or of its alpha if it has one.

    The fits share one layout of X, and those of least squares share their factors. Each starts
    from the last, so the values should go from the most regularised to the least. The caller may
    stop at any point. A fit that falls short does not warn, but says so in its certificate.
    """
    walker, name = (
        clone(model).set_params(warm_start=True),
        "alpha" if hasattr(model, "alpha") else "C",
    )
    X = walker._checked_rows(X, reset=True)
    y, weights = walker._checked_targets(y, X), checked_weights(sample_weight, X.shape[0])
    shared: dict[str, Any] = {"path": PathMemory()}
    with Team(thread_count(model.n_jobs)) as team:
        checked_statistics(X, team)
        for value in values:
            setattr(walker, name, value)
            check_parameters(walker, walker._rules)
            walker._learn_sharing(X, y, weights, team, ProgressBar(), shared)
            fitted = copy.copy(walker)
            fitted.warm_start = model.warm_start
            yield fitted


class LassoPoint(NamedTuple):
    coef_: Array
    intercept_: float
    certificate_: Certificate


def lasso_path(
    model: Any, X: Matrix, y: Array, alphas: Sequence[float], weights: Array
) -> Generator[LassoPoint, None, None]:
    """The same for an elastic net of checked rows, whose steps take less time than a copy of it."""
    used, narrowed = without_empty_columns(X)
    settings = LinearSettings(float(model.tol), Limits(model.max_iter, deadline_of(model)))
    with Team(thread_count(model.n_jobs)) as team:
        design = StoredDesign.of(narrowed, weights, team, intercept=bool(model.fit_intercept))
        solver, w = ElasticNetSolver(design, y[:, None], weights, len(alphas)), None
        for alpha in alphas:
            w, certificate, _ = solver.solve(0, model._penalty(alpha), settings, w)
            coef = np.zeros(X.shape[1])
            coef[slice(None) if used is None else used] = w[:-1]
            yield LassoPoint(coef, float(w[-1]), certificate)
