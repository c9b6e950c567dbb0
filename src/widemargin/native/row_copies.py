"""Copies of some rows, for callers to whom SciPy's checks would be most of the cost."""

import numpy as np
import scipy.sparse as sp

from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows


@compiled
def _gather(values: Array, starts: Array, columns: Array, picked: Array) -> tuple[Array, ...]:
    ends = np.zeros(len(picked) + 1, np.int64)
    for i, row in enumerate(picked):
        ends[i + 1] = ends[i] + starts[row + 1] - starts[row]
    new_values, new_columns = np.empty(ends[-1], values.dtype), np.empty(ends[-1], np.int32)
    for i, row in enumerate(picked):
        for k in range(ends[i + 1] - ends[i]):
            new, old = np.uint64(ends[i] + k), np.uint64(starts[row] + k)
            new_values[new], new_columns[new] = values[old], columns[old]
    return new_values, ends, new_columns


def copied_rows(rows: Rows, picked: Array) -> Rows:
    """Stored as they were."""
    if not rows.is_sparse:
        values = rows.values.reshape(rows.height, rows.width).take(picked, axis=0)
        return rows._replace(values=values.reshape(-1), height=len(picked))
    values, starts, columns = _gather(rows.values, rows.starts, rows.columns, picked)
    return Rows(values, starts, columns, len(picked), rows.width)


def matrix_of(rows: Rows) -> Matrix:
    """A view."""
    if not rows.is_sparse:
        return rows.values.reshape(rows.height, rows.width)
    starts = rows.starts.astype(np.int32) if len(rows.values) < 2**31 else rows.starts
    return sp.csr_array((rows.values, rows.columns, starts), (rows.height, rows.width))
