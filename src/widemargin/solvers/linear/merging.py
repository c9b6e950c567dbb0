"""Means of like rows in the place of the rows, where a sample would have too few of them.

With fewer rows than coefficients, each row has its own say in the solution, and a sample loses
that of the others. To replace rows by their mean only makes them share one beta. That costs
little if their betas were nearly equal, as they are in rows of one class that fare alike.
"""

import numpy as np
import scipy.sparse as sp

from widemargin.backends.cpu.products import transposed_times_vector
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, is_sparse

_EVEN = 0.3  # the say of the rows' weights in the groups' sizes, beside that of their betas
_FIRST_TRY = 0.1  # of the sparse rows that would fit. Their means have more entries than they do.


def merged(
    X: Matrix, beta: Array, weights: Array, classes: Array | None, room: float, *, quick: bool
) -> tuple[Matrix, Matrix, Array]:
    """The means, the sparse matrix that mixes them from the rows, and their weights.

    They have at most `room` entries, beside those of two means for each class. If `quick`, they
    are so few that they would fit even if they had no zeros.
    """
    rows = np.flatnonzero(weights)
    weights, slopes = weights[rows], beta[rows] / weights[rows, None]
    steepness = np.sqrt(np.einsum("ik,ik->i", slopes, slopes))
    kinds = 2 * (slopes[:, 0] > 0 if classes is None else classes[rows]) + (steepness > 0)
    order = np.lexsort((steepness, slopes.argmin(axis=1), kinds))
    rows, weights, steepness, kinds = (each[order] for each in (rows, weights, steepness, kinds))
    pulls = weights * steepness
    # Groups are runs of equal mass in that order, so a row that pulls hard is merged with few.
    mass = pulls / (pulls.sum() or 1.0) + _EVEN * weights / weights.sum()
    places, parts = (np.cumsum(mass) - mass / 2) / mass.sum(), np.where(pulls > 0, pulls, weights)
    fewest = room / X.shape[1]
    count = fewest if quick else max(fewest, _FIRST_TRY * room * X.shape[0] / X.size)
    while True:
        is_first = np.diff(np.floor(places * count), prepend=-1) != 0
        is_first |= np.diff(kinds, prepend=-1) != 0
        starts = np.flatnonzero(is_first)
        totals = np.add.reduceat(parts, starts)
        shares = (parts / totals[np.cumsum(is_first) - 1]).astype(X.dtype)
        mixing = _mixing(shares, rows, starts, X.shape[0])
        if count <= max(fewest, 1):
            means = _full_means(mixing, X) if is_sparse(X) else mixing @ X
            break
        if (means := mixing @ X).size <= room:
            break
        count = max(count * min(0.5, (room / means.size) ** 2), fewest)
    # The mean leans to its steeper rows, and at this weight it pulls as hard as they all did.
    squares = np.add.reduceat(pulls * steepness, starts)
    new = np.divide(totals**2, squares, np.add.reduceat(weights, starts), where=squares > 1e-200)
    return means, mixing, new


def _full_means(mixing: Matrix, X: Matrix) -> Matrix:
    """mixing @ X for a few means of many sparse rows, which SciPy takes five times as long over."""
    stored, centre, values, columns = Rows.of(X), np.zeros(X.shape[1]), [], []
    rows, shares = mixing.indices.astype(np.intp), mixing.data.astype(np.float64)
    for group in map(slice, mixing.indptr[:-1], mixing.indptr[1:]):
        mean = np.zeros(X.shape[1] + 1)
        transposed_times_vector(stored, rows[group], centre, shares[group], False, mean)
        columns.append(np.flatnonzero(mean[:-1] != 0))
        values.append(mean[columns[-1]])
    parts = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, values)])
    return sp.csr_array(parts, (len(values), X.shape[1]), X.dtype)


def _mixing(shares: Array, rows: Array, starts: Array, height: int) -> Matrix:
    """Its indices have 32 bits, or SciPy would make a wider copy of X's."""
    indices = (each.astype(np.int32) for each in (rows, np.append(starts, len(rows))))
    return sp.csr_array((shares, *indices), (len(starts), height))
