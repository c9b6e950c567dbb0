"""The centred, weighted matrix B of a least-squares problem, stored by columns.

Centring would fill a sparse matrix. Its columns are stored without it, and B's column j is the
stored one less means[j] * unit. A vector with an entry for each row ends in a spare zero, which
`row_dot` reads as an intercept.
"""

from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.products import add_row, row_dot
from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.jit import compiled, helper, inlined
from widemargin.native.memory import Array
from widemargin.native.row_copies import matrix_of
from widemargin.native.rows import Matrix, Rows, row_statistics
from widemargin.native.simd import at
from widemargin.native.vectors import add_multiple, dot

_ROUNDING = 1e-12  # of l1: by so little, a copy of a column in use may seem to be wanted too


class Columns(NamedTuple):
    stored: Rows  # a row for each column
    means: Array
    unit: Array  # the weighted column of ones, of length 1
    squares: Array  # each column's squared length
    sizes: Array  # the entries that each column stores, or after which it is zero

    @classmethod
    def of(cls, design: StoredDesign, weights: Array) -> tuple["Columns", Array]:
        """Each row is multiplied by the root of its weight. Also gives the means of X."""
        rows, picked, centre = design.as_rows()
        shares = weights / weights.sum()
        means, roots = design.transposed_times(shares[:, None])[:-1, 0], np.sqrt(weights)
        means *= design.intercept
        if rows.is_sparse:
            X = matrix_of(rows)
            T: Matrix = (X if len(picked) == rows.height else X[picked]).T.tocsr()
            T.data = T.data * roots[T.indices]
            left = means * np.sqrt(weights.sum())
        else:
            T, left = np.empty((rows.width, len(picked))), np.zeros(rows.width)
            for span, block in design.blocks(slice(0, len(picked)), least=16):
                block[:, :-1] -= means
                np.multiply(block[:, :-1].T, roots[span], out=T[:, span])
        stored = Rows.of(T)
        squares = np.maximum(row_statistics(stored, design.team).squared_norms - left**2, 0)
        sizes = np.diff(stored.starts) if stored.is_sparse else np.full(len(left), len(roots))
        return cls(stored, left, np.sqrt(shares), squares, sizes), centre + means

    @classmethod
    def of_triangle(cls, R: Array) -> "Columns":
        """For a B that is already centred, and is zero below its diagonal."""
        (height, width), squares = R.shape, np.einsum("ij,ij->j", R, R)
        stored, sizes = Rows.of(np.ascontiguousarray(R.T)), np.arange(1, width + 1)
        return cls(stored, np.zeros(width), np.zeros(height), squares, sizes)

    def product_cost(self, which: Array) -> float:
        """Rough nanoseconds for a product with these columns."""
        each = 0.7 if self.stored.is_sparse else 0.12
        return float(each * self.sizes[which].sum() + 8 * len(which))


@inlined
def _times(columns: Columns, j: int, vector: Array) -> float:
    """The stored column's dot product with a vector."""
    stored = columns.stored
    if len(stored.starts):
        return row_dot(stored, j, columns.unit, vector)  # which centres only dense rows
    return dot(stored.values[j * stored.width :], vector, at(columns.sizes, j))


@inlined
def _add(columns: Columns, j: int, factor: float, out: Array) -> None:
    """out += factor * the stored column."""
    stored = columns.stored
    if len(stored.starts):
        add_row(stored, j, columns.unit, factor, False, out)
    else:
        add_multiple(stored.values[j * stored.width :], factor, at(columns.sizes, j), out)


@helper
def _add_unit(columns: Columns, factor: float, out: Array) -> None:
    if factor != 0:
        for i in range(len(columns.unit)):
            out[i] += factor * columns.unit[i]


@compiled
def correlations(columns: Columns, which: Array, residual: Array, out: Array) -> None:
    """out = B[:, which]' residual, for a residual that is centred."""
    for place in range(len(which)):
        out[place] = _times(columns, which[place], residual)


@compiled
def residual_of(columns: Columns, which: Array, w: Array, y: Array) -> Array:
    """y - B w, where w is zero beyond `which`."""
    out, mean = y.copy(), 0.0
    for j in which:
        if w[j] != 0:
            _add(columns, j, -w[j], out)
            mean += columns.means[j] * w[j]
    _add_unit(columns, mean, out)
    return out


@compiled
def cross_products(columns: Columns, order: Array, first: int, last: int, out: Array) -> None:
    """Rows `first` to `last` of the lower triangle of B[:, order]' B[:, order]."""
    new = np.zeros((last - first, len(columns.unit) + 1))
    for a in range(first, last):
        _add(columns, order[a], 1.0, new[a - first])
        _add_unit(columns, -columns.means[order[a]], new[a - first])
    for b in range(last):  # an old column is read once for all the new ones
        for a in range(max(b, first), last):
            out[a, b] = _times(columns, order[b], new[a - first])


@compiled
def sweep(
    columns: Columns, which: Array, l1: float, l2: float, positive: bool, w: Array, residual: Array
) -> None:
    """An exact step along each of these coordinates, which keeps the residual up to date."""
    mean = 0.0
    for j in which:
        pull = _times(columns, j, residual) + columns.means[j] * mean
        pull += columns.squares[j] * w[j]
        beyond, new = (pull if positive else abs(pull)) - l1, 0.0
        if beyond > _ROUNDING * l1 and columns.squares[j] > 0:
            new = np.sign(pull) * beyond / (columns.squares[j] + l2)
        change, w[j] = new - w[j], new
        if change != 0:
            _add(columns, j, -change, residual)
            mean += columns.means[j] * change
    _add_unit(columns, mean, residual)
