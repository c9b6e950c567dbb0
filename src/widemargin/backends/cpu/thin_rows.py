"""Evaluates a few full centres, such as a compressed model's, on rows that are mostly zeros.

`expand` skips the zeros of the centres, and these have none. So here the lanes run over the
centres, and it is the rows' zeros that are skipped.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from widemargin.backends.tiles.layout import RowLayout
from widemargin.kernels.registry import apply_profile
from widemargin.kernels.terms import L2
from widemargin.native.jit import compiled, helper, inlined
from widemargin.native.memory import Array, aligned_zeros, padded
from widemargin.native.rows import Matrix, Rows, dense, is_sparse, span
from widemargin.native.simd import (
    ALIGNMENT,
    PANEL_BYTES,
    REGISTER_BYTES,
    Lanes,
    at,
    fma,
    full,
    load,
    load_like,
    load_panel,
    prefetch,
    store,
    total,
    zeros,
)
from widemargin.native.threads import Team

_PANEL, _REGISTER = PANEL_BYTES // 8, REGISTER_BYTES // 8
_STRIP = 32  # rows that use a panel of the centres while it is in L1
_AHEAD = 512  # entries of dense rows that are fetched early
_BLOCK_ENTRIES = 1 << 18  # of the outputs
_MOST_CENTRES, _FEWEST_ROWS, _MOST_DENSITY = 4096, 64, 0.25


def suits(layout: RowLayout, weights: Matrix, X: Matrix) -> bool:
    """`layout` is the centres' own."""
    outputs, centres = weights.shape
    if layout.sparse or layout.by_differences or layout.kernel.is_linear:
        return False
    if weights.nnz < outputs * centres:  # as in an exact fit's pairs of classes
        return False
    is_worthwhile = centres <= _MOST_CENTRES and X.shape[0] >= _FEWEST_ROWS
    return bool(is_worthwhile and _mean_nonzeros(X) < _MOST_DENSITY * X.shape[1])


def _mean_nonzeros(X: Matrix) -> float:
    """Of dense rows, from a sample."""
    if is_sparse(X):
        return float(X.nnz / X.shape[0])
    sample = X[:: len(X) // _FEWEST_ROWS]
    return int(np.count_nonzero(sample)) / len(sample)


class FullCentres(NamedTuple):
    """Flat arrays, in which the centres are padded to whole panels."""

    coordinates: Array  # panels x features x lanes
    squared_norms: Array
    weights: Array  # outputs x centres
    size: int  # the centres, up to a whole register

    @classmethod
    def of(cls, centres: Matrix, weights: Matrix) -> Self:
        (count, width), room = centres.shape, padded(centres.shape[0], np.float64)
        coordinates, others = aligned_zeros(room, width), aligned_zeros(1 + weights.shape[0], room)
        values = np.pad(dense(centres).astype(np.float64), ((0, room - count), (0, 0)))
        coordinates.ravel()[:] = values.reshape(-1, _PANEL, width).transpose(0, 2, 1).ravel()
        others[0], others[1:, :count] = np.einsum("ij,ij->i", values, values), dense(weights)
        size = -(-count // _REGISTER) * _REGISTER
        return cls(coordinates.ravel(), others[0], others[1:].ravel(), size)

    def evaluate(
        self,
        kernel: Array,
        X: Matrix,
        check: Callable[[Array], None],
        team: Team,
        deliver: Callable[[slice, Array], None],
    ) -> None:
        """X is read only once, so it is unchecked: `check` gets each block's squared norms."""
        rows, outputs = Rows.of(X), len(self.weights) // len(self.squared_norms)
        step = max(_STRIP, _BLOCK_ENTRIES // outputs)
        longest = int(np.diff(rows.starts).max()) if rows.is_sparse else rows.width

        def work(part: slice) -> None:
            for first in range(part.start, part.stop, step):
                count = min(step, part.stop - first)
                out, squared_norms = np.empty((count, outputs)), np.empty(count)
                _expand(kernel, self, rows, squared_norms, longest, first, out)
                check(squared_norms)
                deliver(slice(first, first + count), out)

        per_value = 0.7 + 0.07 * (_mean_nonzeros(X) + outputs)
        team.split(
            work, rows.height, rows.height * self.size * per_value + len(rows.values), _STRIP
        )


class _Strip(NamedTuple):
    """The non-zeros of a few rows, and their kernel values."""

    starts: Array
    offsets: Array  # of each non-zero's feature in a panel
    values: Array
    squared_norms: Array
    tile: Array  # rows x centres


@helper
def _gather(rows: Rows, first: int, strip: _Strip) -> None:
    cursor, offsets, values, x = np.uint64(0), strip.offsets, strip.values, rows.values
    for i in range(len(strip.squared_norms)):
        start, stop = span(rows, first + i)
        if len(rows.starts):  # written always and kept only if non-zero, which avoids a branch
            for entry in range(start, stop):
                offsets[cursor], values[cursor] = at(rows.columns, entry) * _PANEL, at(x, entry)
                cursor += np.uint64(at(x, entry) != 0)
        else:
            for left in range(0, rows.width, 64):
                mask = np.uint64(0)  # of the non-zeros, which whole registers are searched for
                for k in range(min(64, rows.width - left)):
                    mask |= np.uint64(at(x, start + left + k) != 0) << np.uint64(k)
                for k in range(0, 64, 8):
                    prefetch(x, start + left + k + _AHEAD)
                while mask:
                    column = left + np.int64(trailing_zeros(mask))
                    offsets[cursor], values[cursor] = column * _PANEL, at(x, start + column)
                    cursor, mask = cursor + np.uint64(1), mask & (mask - np.uint64(1))
        square = 0.0
        for k in range(at(strip.starts, i), np.int64(cursor)):
            square += at(values, k) * at(values, k)
        strip.starts[i + 1], strip.squared_norms[i] = cursor, square


@inlined
def _products(
    inner: int, centres: FullCentres, width: int, first: int, like: Lanes, strip: _Strip
) -> None:
    """For as many centres as `like` has lanes: dot products, or squared distances."""
    base = first // _PANEL * _PANEL * width + first % _PANEL
    for i in range(len(strip.squared_norms)):
        sums = full(like, 0)
        for k in range(at(strip.starts, i), at(strip.starts, i + 1)):
            z = load_like(centres.coordinates, base + at(strip.offsets, k), like)
            sums = fma(z, at(strip.values, k), sums)
        if inner == L2:
            norms = load_like(centres.squared_norms, first, like) + at(strip.squared_norms, i)
            sums = fma(sums, -2, norms)
        store(strip.tile, i * centres.size + first, sums)


@compiled
def _expand(
    kernel: Array,
    centres: FullCentres,
    rows: Rows,
    squared_norms: Array,
    longest: int,
    first: int,
    out: Array,
) -> None:
    size, room, most = centres.size, len(centres.squared_norms), _STRIP * longest + 1
    tile = np.zeros(_STRIP * size + 2 * _PANEL)
    tile = tile[-np.int64(tile.ctypes.data) % ALIGNMENT // 8 :]
    starts, offsets, values = (
        np.zeros(_STRIP + 1, np.int64),
        np.empty(most, np.int64),
        np.empty(most),
    )
    whole = size - size % _PANEL
    for row in range(0, len(out), _STRIP):
        count = min(_STRIP, len(out) - row)
        norms = squared_norms[row : row + count]
        strip = _Strip(starts, offsets, values, norms, tile)
        _gather(rows, first + row, strip)
        for j in range(0, whole, _PANEL):
            _products(kernel[0].inner, centres, rows.width, j, load_panel(tile, 0), strip)
        for j in range(whole, size, _REGISTER):
            _products(kernel[0].inner, centres, rows.width, j, zeros(tile), strip)
        apply_profile(kernel[0], tile, count * size)
        for i in range(count):
            for output in range(out.shape[1]):
                sums = zeros(tile)
                for j in range(0, size, _REGISTER):
                    weights = load(centres.weights, output * room + j)
                    sums = fma(load(tile, i * size + j), weights, sums)
                out[row + i, output] = total(sums)
