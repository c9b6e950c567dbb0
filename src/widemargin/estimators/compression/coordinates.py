"""The coordinates in which vectors are moved: centred if dense, and narrowed if sparse."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.estimators.compression.points import NormedRows, smooth_term
from widemargin.kernels.kernel import Kernel
from widemargin.native.rows import Matrix, dense, is_sparse

_WORTH_FILLING, _MOST_FILLED = 0.05, 1 << 25  # share of non-zeros; entries


class Coordinates:
    """A sparse model's vectors only ever use the columns that its support vectors use."""

    def __init__(self, vectors: Matrix, kernel: Kernel) -> None:
        self._like = vectors
        is_narrowed = is_sparse(vectors) and smooth_term(kernel) is not None
        self._columns: Any = np.union1d(vectors.indices, [0]) if is_narrowed else None
        # Distances do not change with the origin, and would cancel far from it.
        is_centred = kernel.is_local and not is_sparse(vectors)
        self._centre = kernel.centre_of(vectors) if is_centred else 0

    def enter(self, X: Matrix) -> NormedRows:
        if self._columns is None:
            return NormedRows.of(X if is_sparse(X) else X - self._centre)
        X, width = sp.csr_array(X), len(self._columns)
        places = np.minimum(self._columns.searchsorted(X.indices), width - 1)
        known = self._columns[places] == X.indices
        starts = np.append(0, np.cumsum(known))[X.indptr]
        narrow = sp.csr_array((X.data[known], places[known], starts), (X.shape[0], width))
        fills = X.shape[0] * width <= min(narrow.nnz / _WORTH_FILLING, _MOST_FILLED)
        return NormedRows(dense(narrow) if fills else narrow, NormedRows.of(X).norms)

    def leave(self, values: Matrix) -> Matrix:
        """Vectors in the model's own columns, and in its own kind of matrix."""
        if not is_sparse(self._like):
            return np.ascontiguousarray(values + self._centre)
        if self._columns is None:
            return type(self._like)(values)
        narrow = sp.csr_array(values)
        parts = narrow.data, self._columns[narrow.indices], narrow.indptr
        wide = sp.csr_matrix(parts, (narrow.shape[0], self._like.shape[1]))  # picks 32-bit indices
        return type(self._like)(wide)
