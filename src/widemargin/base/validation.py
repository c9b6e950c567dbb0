"""Checks of X, y and the weights, with messages that say where the fault is."""

import math
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, RowStatistics, is_sparse, row_statistics
from widemargin.native.threads import Team

LARGEST_VALUE = 1e140  # squares and their sums stay within float64
PRECISIONS = [np.float64, np.float32]  # anything else becomes the first
NO_WEIGHT = "Every sample_weight is zero. At least one must be a non-zero number."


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


def checked_statistics(
    X: Matrix, team: Team, name: str = "X", columns: Any = None
) -> RowStatistics:
    """The statistics of the rows. X is refused if an entry is NaN, infinite or too large."""
    facts = row_statistics(Rows.of(X), team)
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


def checked_weights(sample_weight: Any, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    if isinstance(sample_weight, Real) and not isinstance(sample_weight, bool):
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
