"""The functions of a fitted model, less their intercepts. Each gives blocks of their values."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.backends.cpu.expansion import ExpansionEvaluator, Signs
from widemargin.base.partitioned import same
from widemargin.base.validation import canonical, checked_statistics
from widemargin.kernels.kernel import Kernel
from widemargin.native.matrices import with_width
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, dense, frozen, is_sparse, without_empty_columns
from widemargin.native.threads import Team
from widemargin.predictors.supplied import call_kernel, count_rows, take_rows

_BLOCK_ENTRIES = 2 << 20
_MOST_DENSE = 16 << 20  # linear weights
_ROUNDED_SUM = 1e-6  # of the coefficients' sizes; in a LIBSVM file, their sum need not be zero


Deliver = Callable[[slice, Array], None]  # takes some rows' values, with a column for each function


class LinearFunction:
    """f[o](x) = linear_weights[o] . x"""

    def __init__(self, weights: Matrix) -> None:
        self.linear_weights, self.width = weights, int(weights.shape[1])

    def evaluate(self, X: Matrix, columns: Any, team: Team, deliver: Deliver) -> None:
        checked_statistics(X, team, "X", columns)
        weights = dense(self.linear_weights).astype(np.float64, copy=False).T
        is_whole = is_sparse(X) or X.dtype == np.float64  # or else X is widened a block at a time
        step = X.shape[0] if is_whole else 1 + _BLOCK_ENTRIES // self.width
        _multiply(X, weights, step, deliver)


def _multiply(X: Matrix, weights: Array, step: int, deliver: Deliver) -> None:
    for first in range(0, X.shape[0], step):
        block = X[first : first + step] if X.shape[0] > step else X
        deliver(slice(first, first + block.shape[0]), np.asarray(block @ weights))


class KernelExpansion:
    """f[o](x) = sum over i of weights[o, i] k(vectors[i], x). All is prepared on first use.

    For a precomputed kernel the vectors are positions among the training rows. `balanced` says
    that each function's weights should sum to zero.
    """

    def __init__(
        self,
        kernel: Kernel,
        vectors: Any,
        weigh: Callable[[], Matrix],
        width: int,
        *,
        balanced: bool = False,
    ) -> None:
        self.kernel, self.vectors, self.width = kernel, vectors, width
        self._weigh, self._balanced = weigh, balanced
        self._signs: Signs | None = None

    def for_signs(self, signs: Signs) -> "KernelExpansion":
        """A quicker one, whose values are only exact enough to settle each row's `signs`."""
        if not (self.kernel.is_built_in and self.weights.shape[1]) or self.kernel.is_linear:
            return self
        rough = copy.copy(self)
        rough._expansion, rough._signs = self._expansion, signs
        return rough

    def widened(self, width: int) -> "KernelExpansion":
        """For wider rows, whose further columns are zero in every vector."""
        vectors = with_width(self.vectors, width) if self.kernel.is_built_in else self.vectors
        wider = KernelExpansion(self.kernel, vectors, lambda: self.weights, width)
        if self.kernel.is_linear:
            wider.linear_weights = with_width(self.linear_weights, width)
        return wider

    @cached_property
    def weights(self) -> Matrix:
        """Sparse, with a row for each function and a column for each vector."""
        return self._weigh()

    @cached_property
    def linear_weights(self) -> Matrix:
        """Of the linear kernel, a row for each function."""
        centres = self.vectors
        # Coefficients that sum to zero ignore a shift, and without it the sum would cancel.
        sums, size = self.weights @ np.ones(centres.shape[0]), np.abs(self.weights.data).sum()
        is_balanced = self._balanced and np.abs(sums).sum() <= _ROUNDED_SUM * size
        shift = _near_origin if is_balanced and centres.shape[0] else same
        if not is_sparse(centres):
            return frozen(np.ascontiguousarray(self.weights @ shift(centres)))
        used, narrowed = without_empty_columns(centres)
        product = canonical(self.weights @ shift(narrowed))
        columns = product.indices if used is None else used[product.indices]
        shape = product.shape[0], centres.shape[1]
        return type(centres)((product.data, columns, product.indptr), shape)

    @cached_property
    def _dense_weights(self) -> Array:
        return np.ascontiguousarray(dense(self.linear_weights).T)

    def along(self, row: Array) -> Array:
        """The linear kernel's functions at one dense row."""
        weights = self.linear_weights
        return np.asarray(weights @ row if is_sparse(weights) else (weights * row).sum(axis=1))

    @cached_property
    def _expansion(self) -> ExpansionEvaluator:
        if self.kernel.is_linear:  # one vector for each function will do
            identity = sp.eye_array(self.weights.shape[0], format="csr")
            return ExpansionEvaluator(self.kernel, self.linear_weights, identity)
        return ExpansionEvaluator(self.kernel, self.vectors, self.weights)

    def evaluate(self, X: Any, columns: Any, team: Team, deliver: Deliver) -> None:
        """Call `deliver(rows, f)` for blocks of the rows of X, whose `columns` may have names."""
        called, size = self.kernel.function is not None, count_rows(X)
        (outputs, centres), is_linear = self.weights.shape, self.kernel.is_linear
        is_product = is_linear and is_sparse(X) and outputs * X.shape[1] <= _MOST_DENSE
        if centres and self.kernel.is_built_in and not is_product:
            statistics_of = functools.partial(checked_statistics, X, columns=columns)
            self._expansion.evaluate(X, statistics_of, team, deliver, self._signs)
            return
        if not called:
            checked_statistics(X, team, "X", columns)
        if centres == 0:
            deliver(slice(0, size), np.zeros((size, outputs)))
            return
        if is_product:
            _multiply(X, self._dense_weights, max(1, _BLOCK_ENTRIES // outputs), deliver)
            return
        step = max(1, _BLOCK_ENTRIES // max(centres, outputs))
        for first in range(0, size, step):
            rows = slice(first, min(first + step, size))
            if called:
                block = take_rows(X, np.arange(first, rows.stop))
                values = call_kernel(self.kernel, block, self.vectors)
            else:
                values = dense(X[rows, self.vectors])
            deliver(rows, np.ascontiguousarray((self.weights @ values.T).T))


def _near_origin(X: Matrix) -> Matrix:
    """X less its first row. A sparse column with any gap is near the origin, and stays as it is."""
    if not is_sparse(X):
        return X - X[0]
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    if not full.any():
        return X
    first = dense(X[[0]])[0] * full
    return sp.csr_array((X.data - first[X.indices], X.indices, X.indptr), X.shape)
