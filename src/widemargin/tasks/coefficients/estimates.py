"""From an unpenalised estimator and the rows of its fit to its coefficient table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.base.validation import checked_statistics
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team, single_threaded_blas, thread_count
from widemargin.tasks.coefficients.inference import Basis, least_squares_spread, logistic_spread
from widemargin.tasks.coefficients.sandwich import Sampling
from widemargin.tasks.coefficients.summary import Summary, printable_name

_NOT_THE_FIT = 1e-4  # a hundredth of a standard error, squared
_LITTLE_SUPPORT = 5  # rows or blocks
_MOST_NAMED = 12


def summary_of(
    model: Any,
    X: Matrix,
    Y: Array,
    sampling: Sampling,
    level: float,
    columns: list[str],
    outputs: list[str],
) -> Summary:
    """`Y` has each row's place among the classes, or a column for each target.

    `outputs` names the targets, or the classes after the first.
    """
    W, is_logistic = model._coefficients(), isinstance(model, LogisticRegression)
    with Team(thread_count(model.n_jobs)) as team, single_threaded_blas():
        checked_statistics(X, team)
        design = StoredDesign.of(X, sampling.weights, team, intercept=model.fit_intercept)
        basis = Basis.of(design, sampling.weights)
        freedom = sampling.rows - basis.vectors.shape[1] * (len(outputs) if is_logistic else 1)
        if freedom <= 0:
            raise ValueError(
                f"{sampling.rows:g} rows, counted by weight, leave no degrees of freedom."
            )
        if is_logistic:
            is_separated = model.certificate_.reason == "separated"
            spread = logistic_spread(design, basis, W, Y, sampling, is_separated=is_separated)
        else:
            spread = least_squares_spread(design, basis, W, Y, sampling)
    if not spread.excess <= _NOT_THE_FIT:
        raise ValueError(
            "The model is not the fit to these data. Pass the X, y and weights of its fit, "
            "which must have had no penalty and, with solver='gd', a small tol."
        )
    figures: dict[str, Any]
    if is_logistic:
        W = W[:, 1:] - W[:, :1] if W.shape[1] > 1 else W
        figures = {"deviance": float(spread.loss[0]), "null_deviance": float(spread.baseline[0])}
        fit = f"Deviance {spread.loss[0]:.6g}, against {spread.baseline[0]:.6g} with no columns."
    else:
        r2 = 1 - spread.loss / np.where(spread.baseline > 0, spread.baseline, np.nan)
        noise, alone = np.sqrt(spread.loss / freedom), 0 if len(outputs) == 1 else slice(None)
        figures = {"r2": r2[alone], "residual_std": noise[alone]}
        fit = f"R squared {_numbers(r2)}; residual standard deviation {_numbers(noise)}."

    columns, order = [*columns, "intercept"], np.arange(-int(model.fit_intercept), X.shape[1])
    names = [f"{output}: " * (len(outputs) > 1) + columns[k] for output in outputs for k in order]
    support = np.full(len(W), np.inf) if spread.support is None else spread.support
    support[:-1][sampling.confines(X)] = 0
    has_error = spread.is_finite & (basis.estimable & (support > 0))[:, None]
    coef, errors = np.where(spread.is_finite, W, np.nan), np.where(has_error, spread.errors, np.nan)
    degrees = sampling.freedom(freedom, is_logistic=is_logistic)
    tests = _tests(coef[order].T.ravel(), errors[order].T.ravel(), level, degrees)

    def named(chosen: Array) -> list[str]:
        return [columns[k] for k in order if chosen[k]]

    is_estimated = basis.estimable & spread.is_finite.any(axis=1)
    blind = named(is_estimated & (support == 0))
    fragile = named(is_estimated & (support > 0) & (support < _LITTLE_SUPPORT))
    collinear = named(~basis.estimable)
    is_infinite = (~spread.is_finite & basis.estimable[:, None])[order].T.ravel()
    separated = [names[k] for k in np.flatnonzero(is_infinite)]
    notes = [
        fit,
        sampling.note(is_logistic=is_logistic),
        *_support_notes(blind, fragile, sampling.unit),
        *faults(collinear, separated),
    ]
    kind = "Logistic regression" if is_logistic else "Least squares"
    title = f"{kind} on {sampling.rows:,.10g} rows ({freedom:,.10g} degrees of freedom)"
    figures |= {"errors": sampling.errors, "separated": separated, "title": title, "notes": notes}
    return Summary(names, *tests, collinear, level, sampling.rows, float(freedom), **figures)


def faults(collinear: list[str], separated: list[str]) -> Iterator[str]:
    if collinear:
        yield (
            f"Collinear or constant columns: {_names(collinear)}. The data do not determine their "
            "coefficients one by one; remove a column to get their errors."
        )
    if separated:
        yield (
            f"No finite estimate exists for {_names(separated)}: these rule out a class in some "
            "rows (separation). The other estimates hold."
        )


def _support_notes(blind: list[str], fragile: list[str], unit: str) -> Iterator[str]:
    if blind:
        yield f"No standard error for {_names(blind)}: one {unit} alone decides each estimate."
    if fragile:
        yield (
            f"In effect, fewer than {_LITTLE_SUPPORT} {unit}s decide each of {_names(fragile)}, "
            "so their standard errors are unreliable."
        )


def _names(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return ", ".join(map(printable_name, names[:_MOST_NAMED])) + more


def _numbers(values: Array) -> str:
    return ", ".join(f"{value:.6g}" for value in values)


def _tests(
    coef: Array, errors: Array, level: float, freedom: float | None
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """By Student's distribution with these degrees of freedom, or with None by the normal."""
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has errors of zero
        statistic = coef / errors
    if freedom is None:
        tail, critical = special.ndtr(-np.abs(statistic)), float(special.ndtri((1 + level) / 2))
    else:
        tail = special.stdtr(freedom, -np.abs(statistic))
        critical = float(special.stdtrit(freedom, (1 + level) / 2))
    return coef, errors, statistic, 2 * tail, coef - critical * errors, coef + critical * errors
