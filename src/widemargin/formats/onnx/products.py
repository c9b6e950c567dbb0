"""Rows against a constant matrix, which stays sparse although ONNX has no sparse operators."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp

from widemargin.formats.onnx.graph import Value
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse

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
    return _by_entries(x, sp.csr_array(matrix), lambda z, x: x.graph.apply("MatMul", z[:, None], x))


def l1_distances(x: Value, matrix: Matrix) -> Value:
    """The sum of |x - z| for each row z of the matrix."""
    if not is_sparse(matrix):
        x.graph.holds(matrix.size)
        return abs(x.apply("Unsqueeze", [1]) - np.asarray(matrix)).sum(2, keep=False)
    x.graph.holds(max(matrix.shape))
    # Each entry of z changes the distance from the origin by |x - z| - |x|.
    changes = _by_entries(x, matrix, lambda z, x: (abs(x - z[:, :, None]) - abs(x)).sum())
    return changes + abs(x).sum()


def mismatch_sums(x: Value, codes: Array, sizes: Array) -> Value:
    """For each row of codes, the sum of the sizes of the columns in which x differs from it."""
    x.graph.holds(codes.size)
    return x.apply("Unsqueeze", [1]).apply("Equal", codes).select(0.0, sizes).sum(2, keep=False)


def _by_entries(x: Value, matrix: Matrix, combine: Callable[[Array, Value], Value]) -> Value:
    """Rows of like length are padded to one length, and each gathers the entries that it needs.

    `combine` takes a group's entries and the matching ones of x, and sums over each row's entries.
    """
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
        products.append(combine(values, columns.take(places, axis=0)))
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
