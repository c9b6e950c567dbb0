"""The coefficient table of an unpenalised least-squares or logistic model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.base.validation import check_finite, checked_statistics, checked_weights
from widemargin.base.warning import warn
from widemargin.estimators.common.display import html_table
from widemargin.estimators.common.rules import is_number
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.estimators.linear.regression import LinearRegression, Ridge
from widemargin.insight.inference import Basis, least_squares_spread, logistic_spread
from widemargin.native.memory import Array
from widemargin.native.threads import Team, single_threaded_blas, thread_count
from widemargin.solvers.least_squares.solver import MOST_COLUMNS
from widemargin.solvers.linear.hessian import LARGEST_MATRIX

_NOT_THE_FIT = 1e-4  # a hundredth of a standard error, squared


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Inference for each coefficient, the intercept first. It prints as a table.

    Attributes
    ----------
    names : list of str
        With several targets, or more than two classes, each is "target: column" or
        "class: column", and classes are compared with the first.
    coef, std_error, statistic, p_value, low, high : arrays
        The estimate; its t or z test against zero; and its confidence interval. All but the
        estimate are NaN for a coefficient that collinear columns leave undetermined.
    collinear : list of str
        The names of those columns.
    level : float
        Of the intervals.
    rows, degrees_of_freedom : float
        The total weight, and that less the number of coefficients that the data determine.
    r2, residual_std : float, array or None
        For least squares, of each target. Without an intercept, R squared is not centred.
    deviance, null_deviance : float or None
        For logistic regression: of this model, and of one with no columns.
    """

    names: list[str]
    coef: Array
    std_error: Array
    statistic: Array
    p_value: Array
    low: Array
    high: Array
    collinear: list[str]
    level: float
    rows: float
    degrees_of_freedom: float
    r2: Any = None
    residual_std: Any = None
    deviance: float | None = None
    null_deviance: float | None = None

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        """The title, the cells under their headings, and the notes."""
        logistic, level = self.deviance is not None, f"{100 * self.level:g}%"
        cells = [
            [
                "",
                "coef",
                "std error",
                "z" if logistic else "t",
                "p",
                f"{level} low",
                f"{level} high",
            ]
        ]
        columns = self.coef, self.std_error, self.statistic, self.p_value, self.low, self.high
        for name, *values in zip(self.names, *columns, strict=True):
            shown = (
                f"{value:.{digits}g}"
                for value, digits in zip(values, (6, 4, 4, 3, 5, 5), strict=True)
            )
            cells.append([_printable(name), *("-" if text == "nan" else text for text in shown)])
        if logistic:
            fit = f"Deviance {self.deviance:.6g}, against {self.null_deviance:.6g} with no columns."
        else:
            r2, spread = _listed(self.r2), _listed(self.residual_std)
            fit = f"R squared {r2}; residual standard deviation {spread}."
        kind = "Logistic regression" if logistic else "Least squares"
        title = (
            f"{kind} on {self.rows:,.10g} rows ({self.degrees_of_freedom:,.10g} degrees of freedom)"
        )
        notes = [_collinear_note(self.collinear)] if self.collinear else []
        return title, cells, [fit, *notes]

    def __repr__(self) -> str:
        title, cells, notes = self._parts()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
        ]
        return "\n".join([title, *lines, *notes])

    def _repr_html_(self) -> str:
        title, (heads, *rows), notes = self._parts()
        return html_table(title, rows, heads, notes)


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _listed(values: Any) -> str:
    return ", ".join(f"{value:.6g}" for value in np.ravel(values))


def _collinear_note(names: list[str]) -> str:
    return (
        f"Collinear or constant columns: {', '.join(map(_printable, names))}. The data do not "
        "determine their coefficients one by one; remove a column to get their errors."
    )


def _check_model(model: Any) -> None:
    if not isinstance(model, LinearRegression | Ridge | LogisticRegression):
        raise ValueError(
            f"Cannot summarize a {type(model).__name__}: standard errors need widemargin's "
            "LinearRegression or an unpenalised LogisticRegression. An SVM is always penalised."
        )
    check_is_fitted(model)
    logistic = isinstance(model, LogisticRegression)
    if model._is_penalised if logistic else np.any(getattr(model, "alpha", 0)):
        raise ValueError(
            "This model is penalised, which biases its coefficients, so the usual standard errors "
            "and p-values would be wrong. Fit "
            + ("with C=np.inf." if logistic else "LinearRegression.")
        )
    if getattr(model, "positive", False):
        raise ValueError(
            "With positive=True the usual standard errors do not hold. Fit without it."
        )
    if logistic and (model.class_weight_ != 1).any():
        raise ValueError(
            "Class weights distort the likelihood behind standard errors. Fit without."
        )
    if model.certificate_.reason == "separated":
        raise ValueError("The classes are separated, so no finite estimate exists to summarize.")
    if not model.certificate_.converged:
        raise ValueError(
            f"The fit did not converge ({model.certificate_.reason}), so it has no errors."
        )
    if model.n_features_in_ > MOST_COLUMNS or (logistic and model.coef_.size > LARGEST_MATRIX):
        raise ValueError(
            f"A summary takes at most {MOST_COLUMNS:,} columns and, for logistic regression, "
            f"{LARGEST_MATRIX:,} coefficients."
        )


def _class_codes(model: LogisticRegression, y: Array, weights: Array) -> Array:
    unknown = ~np.isin(y, model.classes_) & (weights > 0)
    if unknown.any():
        row = int(unknown.argmax())
        label = _printable(str(y[row]))
        raise ValueError(f"y has the label {label} at row {row}, which the model never saw.")
    return np.asarray(np.minimum(model.classes_.searchsorted(y), len(model.classes_) - 1))


def summarize(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, level: float = 0.95
) -> Summary:
    """Standard errors, tests and confidence intervals for an unpenalised linear model.

    Parameters
    ----------
    model : LinearRegression, or LogisticRegression without a penalty
    X, y, sample_weight
        The data that it was fitted to. A row of weight k counts as k observations.
    level : float, default=0.95
        Of the confidence intervals.

    Raises
    ------
    ValueError
        If the model is penalised or has not converged, or these are not its data.
    """
    _check_model(model)
    if not (is_number(level) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
    targets = getattr(y, "columns", None)
    X = model._checked_rows(X, reset=False)
    y, weights = model._checked_targets(y, X), checked_weights(sample_weight, X.shape[0])
    W, logistic = model._coefficients(), isinstance(model, LogisticRegression)
    with Team(thread_count(model.n_jobs)) as team, single_threaded_blas():
        checked_statistics(X, team)
        design = StoredDesign.of(X, weights, team, intercept=model.fit_intercept)
        basis = Basis.of(design, weights)
        freedom = weights.sum() - basis.vectors.shape[1] * (
            max(1, W.shape[1] - 1) if logistic else 1
        )
        if freedom <= 0:
            raise ValueError(
                f"{weights.sum():g} rows, counted by weight, leave no degrees of freedom."
            )
        if logistic:
            spread = logistic_spread(design, basis, W, _class_codes(model, y, weights), weights)
        else:
            Y = np.asarray(y, np.float64).reshape(len(y), -1)
            check_finite(np.abs(Y).max(axis=1), "y")
            if Y.shape[1] != W.shape[1]:
                raise ValueError(f"y has {Y.shape[1]} targets, but the model has {W.shape[1]}.")
            spread = least_squares_spread(design, basis, W, Y, weights)
    if not spread.excess <= _NOT_THE_FIT:
        raise ValueError(
            "The model is not the fit to these data. Pass the X, y and weights of its fit, "
            "which must have had no penalty and, with solver='gd', a small tol."
        )
    if logistic:
        W = W[:, 1:] - W[:, :1] if W.shape[1] > 1 else W
        outputs = [str(label) for label in model.classes_[1:]]
        figures: dict[str, Any] = {
            "deviance": float(spread.loss[0]),
            "null_deviance": float(spread.baseline[0]),
        }
    else:
        outputs, alone = (
            [f"y{k}" if targets is None else str(targets[k]) for k in range(W.shape[1])],
            0 if W.shape[1] == 1 else slice(None),
        )
        explained = 1 - spread.loss / np.where(spread.baseline > 0, spread.baseline, np.nan)
        figures = {"r2": explained[alone], "residual_std": np.sqrt(spread.loss / freedom)[alone]}
    columns = getattr(model, "feature_names_in_", [f"x{k}" for k in range(X.shape[1])])
    columns, order = (
        [*map(str, columns), "intercept"],
        np.arange(-int(model.fit_intercept), X.shape[1]),
    )
    names = [f"{output}: " * (len(outputs) > 1) + columns[k] for output in outputs for k in order]
    errors = np.where(basis.estimable[:, None], spread.errors, np.nan)
    collinear = [columns[k] for k in order if not basis.estimable[k]]
    if collinear:
        warn(_collinear_note(collinear))
    tests = _tests(
        W[order].T.ravel(), errors[order].T.ravel(), level, None if logistic else freedom
    )
    return Summary(names, *tests, collinear, level, float(weights.sum()), float(freedom), **figures)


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
