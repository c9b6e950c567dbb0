"""Checks of parameters and data, with messages that say where the fault is."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, Rows, Survey, is_sparse, survey
from widemargin.compute.threads import Team
from widemargin.estimators.warning import warn
from widemargin.kernels.functions import KINDS

LARGEST_VALUE = 1e140  # squares and their sums stay within float64
PRECISIONS = [np.float64, np.float32]  # anything else becomes the first
NO_WEIGHT = "Every sample_weight is zero. At least one must be a non-zero number."
_LARGEST_DEGREE = 1000


class Rule(NamedTuple):
    holds: Callable[[Any], object]
    wanted: str


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_among(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def one_of(*names: str) -> Rule:
    quoted = [repr(name) for name in names]
    return Rule(lambda v: _is_among(v, *names), f"{', '.join(quoted[:-1])} or {quoted[-1]}")


POSITIVE = Rule(lambda v: is_number(v) and 0 < v < math.inf, "a positive, finite number")
POSITIVE_OR_INFINITE = Rule(lambda v: is_number(v) and v > 0, "a positive number")
NOT_NEGATIVE = Rule(lambda v: is_number(v) and 0 <= v < math.inf, "a finite number, 0 or more")
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")

RULES = {
    "C": POSITIVE,
    "nu": Rule(lambda v: is_number(v) and 0 < v <= 1, "a number above 0 and at most 1"),
    "epsilon": NOT_NEGATIVE,
    "kernel": Rule(
        lambda v: callable(v) or _is_among(v, *KINDS, "precomputed"),
        "'linear', 'poly', 'rbf', 'sigmoid', 'precomputed' or a function",
    ),
    "degree": Rule(
        lambda v: is_whole(v) and 0 <= v <= _LARGEST_DEGREE,
        f"a whole number from 0 to {_LARGEST_DEGREE}",
    ),
    "gamma": Rule(
        lambda v: _is_among(v, "scale", "auto") or NOT_NEGATIVE.holds(v),
        "'scale', 'auto' or a finite number, 0 or more",
    ),
    "coef0": Rule(lambda v: is_number(v) and math.isfinite(v), "a finite number"),
    "tol": POSITIVE,
    "cache_size": POSITIVE,
    "max_iter": Rule(lambda v: is_whole(v) and v >= -1, "a whole number, or -1 for no limit"),
    "class_weight": Rule(
        lambda v: v is None or isinstance(v, dict) or _is_among(v, "balanced"),
        "None, 'balanced' or a dict from classes to weights",
    ),
    "decision_function_shape": one_of("ovr", "ovo"),
    "probability": FLAG,
    "n_jobs": Rule(lambda v: v is None or (is_whole(v) and v != 0), "None or a whole number but 0"),
    "time_limit": Rule(
        lambda v: v is None or POSITIVE_OR_INFINITE.holds(v), "None or a positive number of seconds"
    ),
    "verbose": Rule(lambda v: FLAG.holds(v) or is_whole(v), "True, False or a whole number"),
    "device": one_of("cpu", "cuda"),
    "shrinking": FLAG,
    "break_ties": FLAG,
    "warm_start": FLAG,
}


def check_parameters(estimator: object, rules: dict[str, Rule]) -> None:
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].holds(value):
            raise ValueError(
                f"The '{name}' parameter of {type(estimator).__name__} must be "
                f"{rules[name].wanted}. Got {value!r} instead."
            )


def canonical(X: Matrix) -> Matrix:
    """X as compiled code can read it safely. The caller's matrix is never changed."""
    if not is_sparse(X):
        return np.require(X, requirements=["C", "A"])
    columns, starts = X.indices, X.indptr
    fits = len(starts) == X.shape[0] + 1 and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
    fits = fits and starts[-1] <= len(columns) == len(X.data)
    if not fits or (len(columns) and not 0 <= columns.min() <= columns.max() < X.shape[1]):
        raise ValueError("The sparse matrix is damaged: its indices lie outside its shape.")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _describe(value: float) -> str:
    if math.isfinite(value):
        return f"a value too large ({value:.3g}; the limit is {LARGEST_VALUE:.0e})"
    return "NaN" if math.isnan(value) else "infinity"


def checked_survey(X: Matrix, team: Team, name: str = "X", columns: Any = None) -> Survey:
    """Survey X, and refuse it if an entry is NaN, infinite or too large."""
    facts = survey(Rows.of(X), team)
    for row in np.flatnonzero(~(facts.squared_norms <= LARGEST_VALUE**2)):
        entries = sp.coo_array(X[[row]])
        wrong = ~(np.abs(entries.data, dtype=np.float64) <= LARGEST_VALUE)
        if wrong.any():
            column = entries.coords[1][wrong][0]
            label = "" if columns is None else f" ({columns[column]!r})"
            raise ValueError(
                f"Input {name} contains {_describe(float(entries.data[wrong][0]))} at row {row}, "
                f"column {column}{label}. Fill in or remove such values."
            )
    return facts


def check_finite(values: Array, name: str) -> None:
    if not -LARGEST_VALUE <= float(values.min()) <= float(values.max()) <= LARGEST_VALUE:
        wrong = np.flatnonzero(~(np.abs(values, dtype=np.float64) <= LARGEST_VALUE))
        fault = _describe(float(values[wrong[0]]))
        raise ValueError(f"Input {name} contains {fault} at row {wrong[0]}.")


def warn_if_tube_covers(y: Array, epsilon: float) -> bool:
    covers = bool(0 < (spread := np.ptp(y)) <= 2 * epsilon)
    if covers:
        warn(
            "epsilon covers the whole range of y, so the model is a constant: y spans "
            f"{spread:.3g} and epsilon={epsilon:g}. Lower epsilon, or scale y."
        )
    return covers


def checked_weights(sample_weight: Any, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    if is_number(sample_weight):
        sample_weight = np.full(count, sample_weight)
    weights: Array = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        order="C",
        ensure_all_finite=False,
        input_name="sample_weight",
    )
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {count} rows.")
    check_weights(weights)
    if not weights.any():
        raise ValueError(NO_WEIGHT)
    return weights


def check_weights(weights: Array) -> None:
    check_finite(weights, "sample_weight")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {np.argmax(weights < 0)}.")
