"""New matrices from others, whether those are dense or CSR."""

from collections.abc import Iterator, Mapping

import numpy as np
import scipy.sparse as sp

from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, is_sparse, without_empty_columns


def stacked(*matrices: Matrix) -> Matrix:
    """One above another, and sparse if any is."""
    if any(map(is_sparse, matrices)):
        return sp.vstack([sp.csr_array(each) for each in matrices], format="csr")
    return np.vstack(matrices)


def mixed(weights: Matrix, rows: Matrix) -> Matrix:
    """weights @ rows, stored as the rows are. SciPy alone would take memory for every column."""
    if not is_sparse(rows):
        return weights @ rows
    used, narrow = without_empty_columns(rows)
    product = sp.csr_array(weights) @ narrow
    product.sort_indices()
    columns = product.indices if used is None else used[product.indices]
    return type(rows)((product.data, columns, product.indptr), (product.shape[0], rows.shape[1]))


def with_rows(X: Matrix, rows: Mapping[int, Array], columns: Array | None) -> Matrix:
    """A copy with these rows, whose entries are for `columns` if it is given."""
    if not is_sparse(X):
        return np.array([rows.get(k, row) for k, row in enumerate(X)])
    width = X.shape[1]
    places = np.arange(width) if columns is None else columns
    parts = (
        sp.csr_array((rows[k], places, [0, len(places)]), (1, width)) if k in rows else X[[k]]
        for k in range(X.shape[0])
    )
    return type(X)(sp.vstack(list(parts), format="csr"))


def with_width(X: Matrix, width: int) -> Matrix:
    """A dense or CSR matrix with columns of zeros after its own."""
    if X.shape[1] == width:
        return X
    if is_sparse(X):
        return type(X)((X.data, X.indices, X.indptr), (X.shape[0], width))
    return np.pad(X, ((0, 0), (0, width - X.shape[1])))


def row_keys(X: Matrix) -> Iterator[bytes]:
    if not is_sparse(X):
        return (row.tobytes() for row in X)
    indices, spans = X.indices.astype(np.int64), map(slice, X.indptr[:-1], X.indptr[1:])
    return (indices[span].tobytes() + X.data[span].tobytes() for span in spans)
