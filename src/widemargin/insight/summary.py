"""`summarize`: the coefficient table of a table model, or of an unpenalised estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, column_or_1d

from widemargin.base.validation import check_finite, checked_weights
from widemargin.base.warning import warn
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.estimators.linear.regression import LinearRegression, Ridge
from widemargin.native.memory import Array
from widemargin.solvers.least_squares.solver import MOST_COLUMNS
from widemargin.solvers.linear.hessian import LARGEST_MATRIX
from widemargin.tasks.coefficients.estimates import faults, summary_of
from widemargin.tasks.coefficients.regression import Choices
from widemargin.tasks.coefficients.sandwich import Errors, Sampling
from widemargin.tasks.coefficients.sources import check_level, summarize_table
from widemargin.tasks.coefficients.summary import Summary, printable_name
from widemargin.tasks.common.reading import Read, silence
from widemargin.tasks.table.model import Model
from widemargin.tasks.unwrapping import held_model


def summarize(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    level: float = 0.95,
    errors: Errors | None = None,
    group: Any = None,
    reference: Mapping[str, Any] | None = None,
    frequency_weights: bool = False,
    read: Read = None,
) -> Summary:
    """Coefficients with their standard errors, tests and confidence intervals.

    A table model's columns are fitted again, as they are and without a penalty. The result's
    `notes` say what was estimated and what was left out.

    Parameters
    ----------
    model
        A result of `fit` with the model "linear" or "logistic"; or a LinearRegression, or a
        LogisticRegression without a penalty.
    X, y, sample_weight
        For a table model, X is a table with its target; y may name that column. For an estimator,
        they are the data that it was fitted to, and a row of weight k counts as k observations.
    level : float, default=0.95
        Of the confidence intervals.
    errors : {"classical", "robust", "clustered", "newey-west"}, optional
        By default "clustered" if there is a group. Otherwise an estimator has "classical", a
        table model with a time "newey-west", and any other "robust".
    group : str, False or array, optional
        For a table model, the column to cluster by, or False for none; by default the model's own.
        For an estimator, each row's group.
    reference : dict, optional
        From a table's category, or its target, to the value that the others are compared with.
    frequency_weights : bool, default=False
        Whether a table model's weights count identical observations.
    read : dict, optional
        As for `fit`.

    Raises
    ------
    ValueError
        If the model is of another kind, or no coefficient has a finite estimate. For an estimator,
        also if it is penalised or has not converged, or these are not its data.
    """
    if isinstance(model := held_model(model), Model):
        if sample_weight is not None or not isinstance(y, str | None) or np.ndim(group):
            raise TypeError(
                "A table model takes its target, weights and groups from columns of the table. Put "
                "them there, as with X.assign(y=answers), and give y and group as names."
            )
        choices = Choices(
            level=level,
            errors=errors,
            group=group,
            reference=reference or {},
            frequency_weights=frequency_weights,
        )
        found = summarize_table(model._parts, X, y, choices, read, silence)
    elif reference or read or errors == "newey-west":
        raise ValueError("reference, read and Newey-West's errors need a result of `fit`.")
    else:
        found = _of_estimator(model, X, y, sample_weight, level, errors, group)
    for fault in faults(found.collinear, found.separated):
        warn(fault)
    return found


def _of_estimator(
    model: Any, X: Any, y: Any, sample_weight: Any, level: float, errors: Errors | None, group: Any
) -> Summary:
    _check_model(model)
    check_level(level)
    targets = getattr(y, "columns", None)
    X = model._checked_rows(X, reset=False)
    y, weights = model._checked_targets(y, X), checked_weights(sample_weight, X.shape[0])
    errors = errors or ("classical" if group is None or group is False else "clustered")
    blocks = _group_codes(group, len(y)) if errors == "clustered" else None
    if isinstance(model, LogisticRegression):
        Y, outputs = _class_codes(model, y, weights), [str(each) for each in model.classes_[1:]]
    else:
        Y, count = np.asarray(y, np.float64).reshape(len(y), -1), model._coefficients().shape[1]
        check_finite(np.abs(Y).max(axis=1), "y")
        if Y.shape[1] != count:
            raise ValueError(f"y has {Y.shape[1]} targets, but the model has {count}.")
        outputs = [f"y{k}" if targets is None else str(targets[k]) for k in range(count)]
    columns = getattr(model, "feature_names_in_", [f"x{k}" for k in range(X.shape[1])])
    sampling = Sampling(errors, weights, weights, blocks, "group")
    return summary_of(model, X, Y, sampling, level, list(map(str, columns)), outputs)


def _group_codes(group: Any, rows: int) -> Array:
    if np.ndim(group) == 0 or len(group := column_or_1d(group)) != rows:
        raise ValueError(
            f"To cluster errors, group must have a value for each of the {rows:,} rows."
        )
    if any(value is None or str(value) in ("nan", "<NA>", "NaT") for value in set(group.tolist())):
        raise ValueError("group has missing values. Give those rows a group, or leave them out.")
    return np.asarray(np.unique(group.astype(str), return_inverse=True)[1])


def _check_model(model: Any) -> None:
    if not isinstance(model, LinearRegression | Ridge | LogisticRegression):
        why = "The other linear models and the SVMs are always penalised."
        if hasattr(model, "steps"):
            why = "Without a penalty no scaler is needed, so fit the last step alone."
        raise ValueError(
            f"Cannot summarize a {type(model).__name__}: standard errors need widemargin's "
            f"LinearRegression, an unpenalised LogisticRegression, or a result of `fit`. {why}"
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
        label = printable_name(str(y[row]))
        raise ValueError(f"y has the label {label} at row {row}, which the model never saw.")
    return np.asarray(np.minimum(model.classes_.searchsorted(y), len(model.classes_) - 1))
