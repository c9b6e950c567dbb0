"""Takes out of a matrix every value that could be traced to one of its rows."""

import numpy as np
import scipy.sparse as sp

from widemargin.native.memory import Array

CROWD = 5  # the fewest rows that stand behind any value that a model keeps


def crowds(keys: Array) -> Array:
    """Numbers the runs of `CROWD` neighbours within each stretch of equal, sorted keys.

    A stretch's last run takes what is left over. One that is too short is a run by itself.
    """
    _, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    counts = np.maximum(sizes // CROWD, 1)
    within = (np.arange(len(keys)) - starts.repeat(sizes)) // CROWD
    firsts = np.cumsum(counts) - counts
    return np.asarray(firsts.repeat(sizes) + np.minimum(within, counts.repeat(sizes) - 1))


def means_by(groups: Array, values: Array) -> Array:
    """For each value, the mean of its group. Groups are numbered from 0, without gaps."""
    return np.asarray((np.bincount(groups, values) / np.bincount(groups))[groups])


def blurred(X: sp.csr_matrix, columns: Array, random: np.random.Generator) -> sp.csr_matrix:
    """A matrix with much the same spread of values. `columns` has each entry's column of a table.

    - A value that a crowd of rows share stays.
    - Another becomes the mean of a crowd of neighbouring values, or else its feature's commonest.
    - A rare feature, such as a rare word or category, moves to rows drawn at random.
    """
    entries = X.tocoo()
    order = np.lexsort((entries.data, entries.col))
    rows, values = entries.row[order], entries.data[order]
    used, features = np.unique(entries.col[order], return_inverse=True)
    runs = np.cumsum((np.diff(features, prepend=-1) != 0) | (np.diff(values, prepend=0) != 0)) - 1
    sharers = np.bincount(runs)[runs]
    is_own, is_rare = sharers < CROWD, np.bincount(features)[features] < CROWD
    has_crowd = np.bincount(features, is_own)[features] >= CROWD

    commonest, by_sharers = np.zeros(len(used)), np.lexsort((sharers, features))
    lasts = by_sharers[np.diff(features[by_sharers], append=len(used)) != 0]
    commonest[features[lasts]] = values[lasts]
    found = np.where(is_own, commonest[features], values)
    pooled = is_own & has_crowd
    found[pooled] = means_by(crowds(features[pooled]), values[pooled])

    # To drop the rare ones would shorten every text, and so shift a kernel's values.
    _, owners, sizes = np.unique(columns[order][is_rare], return_inverse=True, return_counts=True)
    found[is_rare] = np.where(sizes[owners] >= CROWD, means_by(owners, values[is_rare]), 0.0)
    rows[is_rare] = random.integers(X.shape[0], size=len(owners))
    result = sp.csr_matrix((found, (rows, used[features])), shape=X.shape)
    result.eliminate_zeros()
    return result
