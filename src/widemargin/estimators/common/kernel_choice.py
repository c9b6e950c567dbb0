"""From an estimator's kernel parameters to a kernel."""

from typing import Any

import numpy as np

from widemargin.base.partitioned import total
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.registry import KERNELS
from widemargin.kernels.terms import L1
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, RowStatistics, dense_copy, row_statistics
from widemargin.native.threads import Team

_BLOCK_ENTRIES = 1 << 18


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
