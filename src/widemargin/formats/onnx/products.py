"""Rows times a constant matrix, which stays sparse although ONNX has no sparse product."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, dense, is_sparse
from widemargin.formats.onnx.graph import Value

_ALWAYS_DENSE = 1 << 14  # entries
_FASTER_DENSE = 0.1  # share of non-zeros
_SMALLER_DENSE = 0.6
_HUGE = 1 << 27  # entries, from which size matters more than speed
_MOST_PADDING = 1.25
_GROUP_ENTRIES, _MOST_GROUPS = 1 << 15, 256


def times(x: Value, matrix: Matrix) -> Value:
    """x @ matrix.T"""
    height, width = matrix.shape
    x.graph.holds(max(height, width))
    entries = height * width
    filled = int(matrix.nnz if is_sparse(matrix) else np.count_nonzero(matrix))
    share = _SMALLER_DENSE if entries > _HUGE else _FASTER_DENSE
    if entries <= _ALWAYS_DENSE or filled >= share * entries:
        x.graph.check_room(8 * entries)
        return x.apply("MatMul", dense(matrix).T.astype(np.float64, copy=False))
    x.graph.check_room(12 * filled)
    return _times_sparse(x, sp.csr_array(matrix))


def _times_sparse(x: Value, matrix: Matrix) -> Value:
    """Rows of like length are padded to one length, and each gathers the entries that it needs."""
    lengths = np.diff(matrix.indptr)
    order, columns = np.argsort(lengths, kind="stable"), x.apply("Transpose")
    products = []
    for group in _groups(np.maximum(lengths[order], 1)):
        rows = order[group]
        is_entry = np.arange(max(lengths[rows[-1]], 1)) < lengths[rows, None]
        places, values = np.zeros(is_entry.shape, np.int32), np.zeros(is_entry.shape)
        part = matrix[rows]
        places[is_entry], values[is_entry] = part.indices, part.data
        x.graph.holds(places.size)
        products.append(x.graph.apply("MatMul", values[:, None], columns.take(places, axis=0)))
    stacked = x.graph.apply("Concat", *products, axis=0).apply("Squeeze", [1])
    return stacked.take(np.argsort(order), axis=0).apply("Transpose")


def _groups(lengths: Array) -> Iterator[slice]:
    """Runs of the rising lengths that are nearly equal, each of bounded sum."""
    first, budget = 0, max(_GROUP_ENTRIES, int(lengths.sum()) // _MOST_GROUPS)
    while first < len(lengths):
        alike = int(lengths.searchsorted(lengths[first] * _MOST_PADDING, "right"))
        stop = min(alike, first + max(1, budget // int(lengths[first])))
        yield slice(first, stop)
        first = stop
