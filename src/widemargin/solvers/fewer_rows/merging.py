"""Means of like rows in the place of the rows, where a sample would have too few of them.

With fewer rows than coefficients, each row has its own say in the solution, and a sample loses
that of the others. To replace rows by their mean only makes them share one beta. That costs
little if their betas were nearly equal, as they are in rows of one class that fare alike.
"""

import numpy as np
import scipy.sparse as sp

from widemargin.backends.design import Design
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.solvers.fewer_rows.thinning import RowSample

_EVEN = 0.3  # the say of the rows' weights in the groups' sizes, beside that of their betas
_FIRST_TRY = 0.1  # of the sparse rows that would fit. Their means have more entries than they do.


def merged(
    X: Matrix, beta: Array, weights: Array, classes: Array | None, room: float, *, few: bool = False
) -> tuple[Matrix, Matrix, Array]:
    """The means, the sparse matrix that mixes them from the rows, and their weights.

    They have at most `room` entries, unless two means for each class take more. If `few`,
    they are so few that they would fit even if they had no zeros.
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
    fewest = max(room / X.shape[1] - len(np.unique(kinds)), 1)  # each kind may cut a run in two
    count = fewest if few else max(fewest, _FIRST_TRY * room * X.shape[0] / X.size)
    while True:
        is_first = np.diff(np.floor(places * count), prepend=-1) != 0
        is_first |= np.diff(kinds, prepend=-1) != 0
        starts = np.flatnonzero(is_first)
        totals = np.add.reduceat(parts, starts)
        shares = (parts / totals[np.cumsum(is_first) - 1]).astype(X.dtype)
        mixing = _mixing(shares, rows, starts, X.shape[0])
        if (means := mixing @ X).size <= room or count <= fewest:
            break
        count = max(count * min(0.5, (room / means.size) ** 2), fewest)
    # The mean leans to its steeper rows, and at this weight it pulls as hard as they all did.
    squares = np.add.reduceat(pulls * steepness, starts)
    new = np.divide(totals**2, squares, np.add.reduceat(weights, starts), where=squares > 1e-200)
    return means, mixing, new


def merged_sample(
    X: Matrix, design: Design, sample: RowSample, pull: Array, room: float
) -> tuple[Matrix, Matrix, Array]:
    """The same from a sample X, with this design. `pull` is A' beta over all the rows.

    The means are moved until they have that pull, so they lack nothing of the present solution.
    """
    steepness, strata = np.linalg.norm(sample.slopes, axis=1), sample.strata
    found = np.bincount(strata, sample.weights * steepness, len(sample.total_steepness))
    factors = np.divide(sample.total_steepness, found, np.ones(len(found)), where=found > 0)
    weights = sample.weights * np.where(steepness > 0, factors[strata], 1)
    beta = weights[:, None] * sample.slopes
    means, mixing, new = merged(X, beta, weights, strata, room, few=True)
    betas, missing = (mixing != 0) @ beta, pull - design.transposed_times(beta)
    moved = (dense(means) + np.linalg.lstsq(betas.T, missing[:-1].T, 1e-6)[0]).astype(X.dtype)
    return sp.csr_array(moved) if is_sparse(X) else moved, mixing, new


def _mixing(shares: Array, rows: Array, starts: Array, height: int) -> Matrix:
    """Its indices have 32 bits, or SciPy would make a wider copy of X's."""
    indices = (each.astype(np.int32) for each in (rows, np.append(starts, len(rows))))
    return sp.csr_array((shares, *indices), (len(starts), height))
