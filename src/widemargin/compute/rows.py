"""Dense and CSR rows behind one interface."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from widemargin.compute.jit import compiled, helper
from widemargin.compute.memory import Array
from widemargin.compute.simd import at

Matrix: TypeAlias = Any  # a C-ordered array or a canonical CSR matrix, of float32 or float64


def _frozen(array: Array) -> Array:
    # Numba compiles again for each mix of writable and read-only arrays, so all are read-only.
    view = array.view()
    view.flags.writeable = False
    return view


_NO_STARTS, _NO_COLUMNS = _frozen(np.empty(0, np.int64)), _frozen(np.empty(0, np.int32))
_GOLDEN, _SCRAMBLE = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


class Rows(NamedTuple):
    """A matrix as compiled code reads it. Dense rows have no `starts` and no `columns`."""

    values: Array
    starts: Array
    columns: Array
    height: int
    width: int

    @classmethod
    def of(cls, X: Matrix) -> "Rows":
        """A view of `X`; only index arrays of another width are copied."""
        if not sp.issparse(X):
            return cls(_frozen(X.reshape(-1)), _NO_STARTS, _NO_COLUMNS, *X.shape)
        starts = np.ascontiguousarray(X.indptr, np.int64)
        columns = np.ascontiguousarray(X.indices, np.int32)
        parts = np.ascontiguousarray(X.data), starts, columns
        values, starts, columns = map(_frozen, parts)
        return cls(values, starts, columns, int(X.shape[0]), int(X.shape[1]))

    @property
    def is_sparse(self) -> bool:
        return len(self.starts) > 0


class Survey(NamedTuple):
    """What one pass over a matrix tells of each row."""

    nonzeros: Array
    squared_norms: Array  # not finite if the row is not
    sums: Array
    hashes: Array  # equal for equal rows, whatever their layout and precision


@helper
def span(rows: Rows, row: int) -> tuple[int, int]:
    """Where a row's entries start and stop in `values`."""
    if len(rows.starts):
        return at(rows.starts, row), at(rows.starts, row + 1)
    return row * rows.width, (row + 1) * rows.width


@helper
def column_at(rows: Rows, entry: int, start: int) -> int:
    """The column of an entry of the row that begins at `start`."""
    return at(rows.columns, entry) if len(rows.starts) else entry - start


@compiled
def _survey(rows: Rows, first: int, last: int, out: Survey) -> None:
    half = np.uint64(32)
    for row in range(first, last):
        start, stop = span(rows, row)
        nonzeros, squares, total, digest = 0, 0.0, 0.0, np.uint64(0)
        for entry in range(start, stop):
            value = np.float64(at(rows.values, entry))
            nonzeros += value != 0
            squares += value * value
            total += value
            bits = np.float64(value).view(np.uint64)
            mixed = (bits ^ (bits >> half)) + np.uint64(column_at(rows, entry, start)) * _GOLDEN
            mixed = (mixed ^ (mixed >> half)) * _SCRAMBLE
            digest += (mixed ^ (mixed >> half)) * np.uint64(value != 0)
        out.nonzeros[row], out.squared_norms[row], out.sums[row] = nonzeros, squares, total
        out.hashes[row] = digest * _GOLDEN


def survey(rows: Rows) -> Survey:
    n = rows.height
    out = Survey(np.empty(n, np.int64), np.empty(n), np.empty(n), np.empty(n, np.uint64))
    _survey(rows, 0, n, out)
    return out


@compiled
def _copy(rows: Rows, picked: Array, centre: Array, values: Array, columns: Array) -> None:
    sparse, cursor = len(columns) > 0, 0
    for row in picked:
        start, stop = span(rows, row)
        if sparse:
            for entry in range(start, stop):
                # Written always and kept only if non-zero, which avoids a branch.
                values[cursor] = at(rows.values, entry)
                columns[cursor] = column_at(rows, entry, start)
                cursor += at(rows.values, entry) != 0
            continue
        out = values[cursor : cursor + rows.width]
        cursor += rows.width
        if len(rows.starts):
            for column in range(rows.width):
                out[column] = -centre[column]
            for entry in range(start, stop):
                column = at(rows.columns, entry)
                out[column] = at(rows.values, entry) - centre[column]
        else:
            for column in range(rows.width):
                out[column] = at(rows.values, start + column) - centre[column]


def dense_copy(rows: Rows, picked: Array, dtype: DTypeLike, centre: Array | None = None) -> Rows:
    """The picked rows less `centre`, dense."""
    values = np.empty(len(picked) * rows.width, dtype)
    centre = np.zeros(rows.width) if centre is None else centre
    _copy(rows, picked, centre, values, np.empty(0, np.int32))
    return Rows(_frozen(values), _NO_STARTS, _NO_COLUMNS, len(picked), rows.width)


def sparse_copy(rows: Rows, picked: Array, dtype: DTypeLike, nonzeros: Array) -> Rows:
    """The picked rows as CSR, given the number of non-zeros in each of them."""
    starts = np.zeros(len(picked) + 1, np.int64)
    np.cumsum(nonzeros, out=starts[1:])
    values, columns = np.empty(starts[-1] + 1, dtype), np.empty(starts[-1] + 1, np.int32)
    _copy(rows, picked, np.empty(0), values, columns)
    values, starts, columns = map(_frozen, (values[:-1], starts, columns[:-1]))
    return Rows(values, starts, columns, len(picked), rows.width)
