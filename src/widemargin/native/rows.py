"""Dense and CSR rows behind one interface."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from widemargin.native.jit import compiled, inlined
from widemargin.native.memory import Array
from widemargin.native.simd import (
    at,
    fma,
    load,
    maximum,
    register_lanes,
    total,
    where,
    widen,
    zeros,
)
from widemargin.native.threads import Team

Matrix: TypeAlias = Any  # a C-ordered array or a canonical CSR matrix, of float32 or float64


def is_sparse(X: Any) -> bool:
    return sp.issparse(X)


def dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if is_sparse(X) else X)


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles again for each mix of writable and read-only arrays."""
    view = array.view()
    view.flags.writeable = False
    return view


_NO_STARTS, _NO_COLUMNS = frozen(np.empty(0, np.int64)), frozen(np.empty(0, np.int32))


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
        if not is_sparse(X):
            return cls(frozen(X.reshape(-1)), _NO_STARTS, _NO_COLUMNS, *X.shape)
        starts = np.ascontiguousarray(X.indptr, np.int64)
        columns = np.ascontiguousarray(X.indices, np.int32)
        parts = np.ascontiguousarray(X.data), starts, columns
        values, starts, columns = map(frozen, parts)
        return cls(values, starts, columns, int(X.shape[0]), int(X.shape[1]))

    @property
    def is_sparse(self) -> bool:
        return len(self.starts) > 0


class RowStatistics(NamedTuple):
    """What one pass over a matrix tells of each row."""

    nonzeros: Array
    squared_norms: Array  # not finite if the row is not
    sums: Array


@inlined
def span(rows: Rows, row: int) -> tuple[int, int]:
    """Where a row's entries start and stop in `values`."""
    if len(rows.starts):
        return at(rows.starts, row), at(rows.starts, row + 1)
    return row * rows.width, (row + 1) * rows.width


@inlined
def column_at(rows: Rows, entry: int, start: int) -> int:
    """The column of an entry of the row that begins at `start`."""
    return at(rows.columns, entry) if len(rows.starts) else entry - start


@compiled
def _survey(rows: Rows, first: int, last: int, out: RowStatistics) -> None:
    values, step = rows.values, register_lanes(rows.values)
    for row in range(first, last):
        start, stop = span(rows, row)
        whole = stop - (stop - start) % step
        squares = sums = counts = widen(zeros(values))
        for entry in range(start, whole, step):
            lanes = widen(load(values, entry))
            squares, sums = fma(lanes, lanes, squares), sums + lanes
            counts = where(maximum(lanes, 0 - lanes) > 0, counts + 1, counts)
        square, plain, nonzeros = 0.0, 0.0, 0
        if whole > start:
            square, plain, nonzeros = total(squares), total(sums), int(total(counts))
        for entry in range(whole, stop):
            value = np.float64(at(values, entry))
            square, plain, nonzeros = square + value * value, plain + value, nonzeros + (value != 0)
        out.nonzeros[row], out.squared_norms[row], out.sums[row] = nonzeros, square, plain


def row_statistics(rows: Rows, team: Team) -> RowStatistics:
    n = rows.height
    out = RowStatistics(np.empty(n, np.int64), np.empty(n), np.empty(n))
    cost = len(rows.values) + 20 * n
    team.split(lambda part: _survey(rows, part.start, part.stop, out), n, cost, 1)
    return out


def without_empty_columns(*matrices: Matrix) -> tuple[Any, ...]:
    """The columns that any of the CSR matrices uses, and then each matrix with only those.

    Unless most columns are empty, that is None and the matrices as they are.
    """
    width = matrices[0].shape[1]
    if not all(map(is_sparse, matrices)) or width <= max(sum(X.nnz for X in matrices), 1 << 16):
        return None, *matrices
    used = np.unique(np.concatenate([[0], *(X.indices for X in matrices)]))
    return used, *(
        sp.csr_array((X.data, used.searchsorted(X.indices), X.indptr), (X.shape[0], len(used)))
        for X in matrices
    )


@inlined
def _copy_row(rows: Rows, source: int, centre: Array, row: Array) -> None:
    start, stop = span(rows, source)
    if len(rows.starts):
        for column in range(rows.width):
            row[column] = -centre[column]
        for entry in range(start, stop):
            column = at(rows.columns, entry)
            row[column] = at(rows.values, entry) - centre[column]
    else:
        for column in range(rows.width):
            row[column] = at(rows.values, start + column) - centre[column]


@compiled
def _copy_dense(rows: Rows, picked: Array, centre: Array, out: Array) -> None:
    for i in range(len(picked)):
        _copy_row(rows, picked[i], centre, out[i])


@compiled
def _copy_shifted(
    rows: Rows, picked: Array, centre: Array, starts: Array, values: Array, columns: Array
) -> None:
    row, cursor = np.empty(rows.width), np.uint64(starts[0])
    for i in range(len(picked)):
        _copy_row(rows, picked[i], centre, row)
        for column in range(rows.width):
            values[cursor], columns[cursor] = row[column], column
            cursor += np.uint64(row[column] != 0)
        starts[i + 1] = cursor


@compiled
def _copy_sparse(rows: Rows, picked: Array, starts: Array, values: Array, columns: Array) -> None:
    for i in range(len(picked)):
        start, _ = span(rows, picked[i])
        entry, cursor, end = start, np.uint64(starts[i]), np.uint64(starts[i + 1])
        while cursor < end:
            # Written always and kept only if non-zero, which avoids a branch.
            values[cursor], columns[cursor] = at(rows.values, entry), column_at(rows, entry, start)
            cursor += np.uint64(at(rows.values, entry) != 0)
            entry += 1


def dense_copy(
    rows: Rows, picked: Array, dtype: DTypeLike, centre: Array | None, team: Team
) -> Array:
    """The picked rows less `centre`, dense."""
    out = np.empty((len(picked), rows.width), dtype)
    shift = np.zeros(rows.width) if centre is None else centre
    team.split(
        lambda part: _copy_dense(rows, picked[part], shift, out[part]), len(out), out.size, 1
    )
    return out


def sparse_copy(rows: Rows, picked: Array, dtype: DTypeLike, nonzeros: Array, team: Team) -> Rows:
    """The picked rows as CSR, given the number of non-zeros in each of them."""
    starts = np.zeros(len(picked) + 1, np.int64)
    np.cumsum(nonzeros, out=starts[1:])
    values, columns = np.empty(starts[-1], dtype), np.empty(starts[-1], np.int32)

    def work(part: slice) -> None:
        _copy_sparse(rows, picked[part], starts[part.start :], values, columns)

    team.split(work, len(picked), len(picked) * len(rows.values) / max(rows.height, 1), 1)
    return Rows(frozen(values), frozen(starts), frozen(columns), len(picked), rows.width)


def shifted_copy(rows: Rows, picked: Array, centre: Array) -> Rows:
    """The picked rows less `centre`, as CSR in float64. The room that is left is never touched."""
    starts, room = np.zeros(len(picked) + 1, np.int64), len(picked) * rows.width
    values, columns = np.empty(room), np.empty(room, np.int32)

    def work(part: slice) -> None:
        _copy_shifted(rows, picked[part], centre, starts[part.start :], values, columns)

    Team(1).split(work, len(picked), room, 1)  # each part begins where the last has ended
    parts = values[: starts[-1]], starts, columns[: starts[-1]]
    return Rows(frozen(parts[0]), frozen(parts[1]), frozen(parts[2]), len(picked), rows.width)
