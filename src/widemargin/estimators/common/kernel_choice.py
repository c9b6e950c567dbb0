"""From an estimator's kernel parameters to a kernel."""

from typing import Any

import numpy as np

from widemargin.base.partitioned import total
from widemargin.base.validation import canonical, checked_statistics
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.registry import KERNELS
from widemargin.kernels.terms import L1
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, RowStatistics, dense, dense_copy, row_statistics
from widemargin.native.threads import Team

_BLOCK_ENTRIES = 1 << 18


def call_kernel(kernel: Kernel, left: Any, right: Any) -> Array:
    """The user's function on two sets of rows, checked."""
    assert kernel.function is not None
    values = dense(kernel.function(left, right)).astype(np.float64, copy=False)
    if values.shape != (wanted := (count_rows(left), count_rows(right))):
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {wanted[0]} rows against "
            f"{wanted[1]}. It must return one value for each pair of rows."
        )
    checked: Array = canonical(values)
    checked_statistics(checked, Team(1), "from the kernel function")
    return checked


def count_rows(X: Any) -> int:
    """A kernel function's rows may be anything, such as a list of strings."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Array) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def parameters_of(kernel: Any) -> tuple[str, ...]:
    """Those of gamma, coef0 and degree that matter, given an estimator's `kernel`."""
    return KERNELS[kernel].parameters if isinstance(kernel, str) and kernel in KERNELS else ()


def choose_kernel(model: Any, X: Any, facts: RowStatistics | None, weights: Array) -> Kernel:
    """The model's kernel on these rows, with gamma as a number. They may be spread."""
    gamma = model.gamma
    if isinstance(gamma, str) and "gamma" in parameters_of(model.kernel):
        variance = _variance(X, facts, weights) if gamma == "scale" else 1.0
        # A sum of |x - z| grows with the deviation, and the other sums with its square.
        spread = variance**0.5 if KERNELS[model.kernel].inner == L1 else variance
        gamma = 1 / (X.shape[1] * spread) if spread else 1.0
    return Kernel.of(model.kernel, gamma=gamma, coef0=model.coef0, degree=model.degree)


def _variance(X: Matrix, facts: RowStatistics | None, weights: Array) -> float:
    """Of all entries, with rows counted by weight."""
    width, shares = X.shape[1], weights / total(np.sum, weights)
    mean, mean_square = total(_moments, X, facts, shares) / width
    variance = mean_square - mean * mean
    if variance < 1e-4 * mean_square:  # it has cancelled: values such as timestamps
        variance = total(_squared_deviations, X, shares, mean) / width
    return float(variance) if variance > max(1e-30 * mean_square, 1e-300) else 0.0


def _moments(X: Matrix, facts: RowStatistics | None, shares: Array) -> Array:
    facts = facts or row_statistics(Rows.of(X), Team(1))
    return np.array([(shares * facts.sums).sum(), (shares * facts.squared_norms).sum()])


def _squared_deviations(X: Matrix, shares: Array, mean: float) -> float:
    (height, width), rows, squares = X.shape, Rows.of(X), 0.0
    for part in np.array_split(np.arange(height), 1 + height * width // _BLOCK_ENTRIES):
        values = dense_copy(rows, part, np.float64, np.full(width, mean), Team(1))
        squares += np.einsum("i,ij,ij", shares[part], values, values)
    return squares
