"""The centred, weighted matrix B of a least-squares problem, stored by columns.

Centring would fill a sparse matrix. Its columns are stored without it, and B's column j is the
stored one less means[j] * unit. A vector with an entry for each row ends in a spare zero, which
`row_dot` reads as an intercept.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.backends.cpu.products import add_row, row_dot
from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.jit import compiled, helper
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, row_statistics
from widemargin.native.threads import Team

_ROUNDING = 1e-12  # of l1: by so little, a copy of a column in use may seem to be wanted too


class Columns(NamedTuple):
    stored: Rows  # a row for each column
    means: Array
    unit: Array  # the weighted column of ones, of length 1
    squares: Array  # each column's squared length
    sizes: Array  # the entries that each column stores
    zeros: Array

    @classmethod
    def of(cls, design: StoredDesign, weights: Array) -> tuple["Columns", Array]:
        """Each row is multiplied by the root of its weight. Also gives the means of X."""
        rows, picked, centre = design.as_rows()
        shares = weights / weights.sum()
        means, roots = design.transposed_times(shares[:, None])[:-1, 0], np.sqrt(weights)
        means *= design.intercept
        if rows.is_sparse:
            X = sp.csr_array((rows.values, rows.columns, rows.starts), (rows.height, rows.width))
            T = (X if len(picked) == rows.height else X[picked]).T.tocsr()
            T.data = T.data * roots[T.indices]
            left = means * np.sqrt(weights.sum())
        else:
            T, left = np.empty((rows.width, len(picked))), np.zeros(rows.width)
            for span, block in design.blocks(slice(0, len(picked)), least=16):
                block[:, :-1] -= means
                np.multiply(block[:, :-1].T, roots[span], out=T[:, span])
        return cls.of_transposed(T, left, np.sqrt(shares), design.team), centre + means

    @classmethod
    def of_transposed(cls, T: Array, means: Array, unit: Array, team: Team) -> "Columns":
        stored = Rows.of(T)
        squares = np.maximum(row_statistics(stored, team).squared_norms - means**2, 0)
        sizes = np.diff(stored.starts) if stored.is_sparse else np.full(len(means), len(unit))
        return cls(stored, means, unit, squares, sizes, np.zeros(len(unit)))

    def product_cost(self, which: Array) -> float:
        """Rough nanoseconds for a product with these columns."""
        each = 0.7 if self.stored.is_sparse else 0.2
        return float(each * self.sizes[which].sum() + 8 * len(which))


@helper
def _add_unit(columns: Columns, factor: float, out: Array) -> None:
    if factor != 0:
        for i in range(len(columns.unit)):
            out[i] += factor * columns.unit[i]


@compiled
def correlations(columns: Columns, which: Array, residual: Array, out: Array) -> None:
    """out = B[:, which]' residual, for a residual that is centred."""
    stored, zeros = columns.stored, columns.zeros
    for place in range(len(which)):
        out[place] = row_dot(stored, which[place], zeros, residual)


@compiled
def residual_of(columns: Columns, which: Array, w: Array, y: Array) -> Array:
    """y - B w, where w is zero beyond `which`."""
    out, mean = y.copy(), 0.0
    stored, zeros = columns.stored, columns.zeros
    for j in which:
        if w[j] != 0:
            add_row(stored, j, zeros, -w[j], False, out)
            mean += columns.means[j] * w[j]
    _add_unit(columns, mean, out)
    return out


@compiled
def cross_products(columns: Columns, order: Array, first: int, last: int, out: Array) -> None:
    """Rows `first` to `last` of the lower triangle of B[:, order]' B[:, order]."""
    stored, zeros = columns.stored, columns.zeros
    new = np.zeros((last - first, stored.width + 1))
    for a in range(first, last):
        add_row(stored, order[a], zeros, 1.0, False, new[a - first])
        _add_unit(columns, -columns.means[order[a]], new[a - first])
    for b in range(last):  # an old column is read once for all the new ones
        for a in range(max(b, first), last):
            out[a, b] = row_dot(stored, order[b], zeros, new[a - first])


@compiled
def sweep(
    columns: Columns, which: Array, l1: float, l2: float, positive: bool, w: Array, residual: Array
) -> None:
    """An exact step along each of these coordinates, which keeps the residual up to date."""
    stored, zeros, mean = columns.stored, columns.zeros, 0.0
    for j in which:
        pull = row_dot(stored, j, zeros, residual) + columns.means[j] * mean
        pull += columns.squares[j] * w[j]
        beyond, new = (pull if positive else abs(pull)) - l1, 0.0
        if beyond > _ROUNDING * l1 and columns.squares[j] > 0:
            new = np.sign(pull) * beyond / (columns.squares[j] + l2)
        change, w[j] = new - w[j], new
        if change != 0:
            add_row(stored, j, zeros, -change, False, residual)
            mean += columns.means[j] * change
    _add_unit(columns, mean, residual)
