"""Kernel matrices that the user supplies, whole or through a function."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from widemargin.backends.cpu.cache import copy_tile
from widemargin.backends.gram import Gram
from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, frozen
from widemargin.native.simd import at
from widemargin.native.threads import Team, single_threaded_blas

_EPSILON = float(np.finfo(np.float64).eps)
_SIDE = 256  # of the squares in which a matrix is compared with its transpose
_ASYMMETRY = 1e-5  # the most that rounding explains, in a matrix computed in float32
_ENTRIES_PER_CALL = 2 << 20
_DEFINITE_SAMPLE = 300


@compiled
def _gather(matrix: Array, rows: Array, columns: Array, weights: Array, out: Array) -> None:
    """out += weights @ matrix[rows][:, columns]."""
    for i in range(len(rows)):
        start, weight = rows[i] * matrix.shape[1], weights[i]
        for j in range(len(columns)):
            out[j] += at(matrix, start + at(columns, j)) * weight


def _symmetric(matrix: Array) -> Array:
    """The matrix itself, or its symmetric part if it was rounded unevenly."""
    worst, place, size = 0.0, (0, 0), max(matrix.max(), -matrix.min())
    for i in range(0, len(matrix), _SIDE):
        for j in range(i, len(matrix), _SIDE):
            across, down = slice(j, j + _SIDE), slice(i, i + _SIDE)
            differences = np.abs(matrix[down, across] - matrix[across, down].T)
            if differences.max() > worst:
                row, column = divmod(int(differences.argmax()), differences.shape[1])
                worst, place = differences[row, column], (i + row, j + column)
    if worst > _ASYMMETRY * size:
        raise _asymmetry(matrix, place)
    if worst <= 1e-13 * size:
        return matrix
    mean: Array = np.add(matrix, matrix.T, dtype=np.float64, order="C")
    mean /= 2
    return mean


def _asymmetry(matrix: Matrix, place: tuple[int, int]) -> ValueError:
    return ValueError(
        f"The kernel matrix must be symmetric, but it holds {matrix[place]:.6g} at row "
        f"{place[0]}, column {place[1]} and {matrix[place[::-1]]:.6g} at row {place[1]}, "
        f"column {place[0]}."
    )


class StoredGram(Gram):
    """Reads a finite, C-ordered matrix in place."""

    def __init__(self, matrix: Array, team: Team) -> None:
        self._matrix = frozen(_symmetric(matrix))
        self.index, self.dtype, self.team = np.arange(len(matrix)), np.dtype(np.float64), team
        self.rounding = np.sqrt(_EPSILON * np.abs(matrix.diagonal(), dtype=np.float64))
        self.entry_cost = 1.0

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        out[:, len(columns) :] = 0
        places = np.arange(len(rows)), np.arange(len(columns))
        copy_tile(self._matrix, self.index[rows], self.index[columns], out, *places)

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        out, sources, targets = np.zeros(len(rows)), self.index[columns], self.index[rows]

        def work(part: slice) -> None:
            _gather(self._matrix, sources, targets[part], weights, out[part])

        self.team.split(work, len(rows), len(rows) * len(columns) * self.entry_cost, 64)
        return out


class SparseGram(Gram):
    """Reads a sparse matrix that would be too large to hold with its zeros."""

    def __init__(self, matrix: Matrix, team: Team) -> None:
        matrix = sp.csr_array(matrix, dtype=np.float64)
        uneven = sp.coo_array(abs(matrix - matrix.T))
        if uneven.data.max(initial=0) > _ASYMMETRY * np.abs(matrix.data).max(initial=0):
            worst = uneven.data.argmax()
            raise _asymmetry(matrix, (int(uneven.row[worst]), int(uneven.col[worst])))
        self._matrix = sp.csr_array((matrix + matrix.T) / 2) if uneven.nnz else matrix
        self.index, self.dtype, self.team = np.arange(matrix.shape[0]), matrix.dtype, team
        self.rounding, self.entry_cost = np.sqrt(_EPSILON * np.abs(matrix.diagonal())), 1.0

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        out[:, len(columns) :] = 0
        out[:, : len(columns)] = self._matrix[self.index[rows]][:, self.index[columns]].toarray()

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        return np.asarray((weights @ self._matrix[self.index[columns]])[self.index[rows]])


class CalledGram(Gram):
    """Asks `evaluate(rows, columns)` for each tile of a matrix too large to keep."""

    def __init__(self, evaluate: Callable[[Array, Array], Array], size: int, team: Team) -> None:
        self._evaluate, self.entry_cost = evaluate, 20.0
        self.index, self.dtype, self.team = np.arange(size), np.dtype(np.float64), team
        parts = np.array_split(self.index, -(-size // _SIDE))
        squares = (StoredGram(evaluate(part, part), team) for part in parts)
        self.rounding = np.concatenate([square.rounding for square in squares])

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        out[:, len(columns) :] = 0
        out[:, : len(columns)] = self._evaluate(self.index[rows], self.index[columns])

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        out, step = np.zeros(len(rows)), max(1, _ENTRIES_PER_CALL // max(len(columns), 1))
        for first in range(0, len(rows) if len(columns) else 0, step):
            values = self._evaluate(self.index[rows[first : first + step]], self.index[columns])
            out[first : first + step] = np.einsum("ij,j->i", values, weights)
        return out


def looks_definite(gram: Gram) -> bool:
    """Whether a sample of the matrix is positive semi-definite on vectors that sum to zero."""
    size = len(gram.index)
    sample = np.unique(np.linspace(0, size - 1, _DEFINITE_SAMPLE).astype(np.int64))
    block = gram.block(sample)[:, : len(sample)]
    centred = block - block.mean(axis=0) - block.mean(axis=1)[:, None] + block.mean()
    with single_threaded_blas():
        return bool(np.linalg.eigvalsh(centred)[0] >= -_ASYMMETRY * np.abs(block).max())
