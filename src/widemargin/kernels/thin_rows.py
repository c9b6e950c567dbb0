"""Evaluates a few full centres, such as a compressed model's, on rows that are mostly zeros.

`expand` skips the zeros of the centres, and these have none. So here the lanes run over the
centres, and it is the rows' zeros that are skipped.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from widemargin.compute.jit import compiled, helper, inlined
from widemargin.compute.memory import Array, aligned_zeros, padded
from widemargin.compute.rows import Matrix, Rows, Survey, dense, span
from widemargin.compute.simd import (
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
    store,
    total,
    zeros,
)
from widemargin.compute.threads import Team
from widemargin.kernels.embedding import Embedding
from widemargin.kernels.functions import LINEAR, RBF, Kernel, gaussian
from widemargin.kernels.tiles import apply_profile

_PANEL, _REGISTER = PANEL_BYTES // 8, REGISTER_BYTES // 8
_STRIP = 32  # rows that use a panel of the centres while it is in L1
_BLOCK_ENTRIES = 1 << 18  # of the outputs
_MOST_CENTRES, _FEWEST_ROWS, _MOST_DENSITY = 4096, 64, 0.25


def suits(embedding: Embedding, weights: Matrix, rows: Rows, facts: Survey) -> bool:
    """`embedding` is the centres' own."""
    outputs, centres = weights.shape
    if embedding.sparse or embedding.by_differences or embedding.kernel.kind == LINEAR:
        return False
    if weights.nnz < outputs * centres:  # as in an exact fit's pairs of classes
        return False
    is_worthwhile = centres <= _MOST_CENTRES and rows.height >= _FEWEST_ROWS
    return is_worthwhile and facts.nonzeros.mean() < _MOST_DENSITY * rows.width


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
        kernel: Kernel,
        rows: Rows,
        facts: Survey,
        team: Team,
        deliver: Callable[[slice, Array], None],
    ) -> None:
        outputs = len(self.weights) // len(self.squared_norms)
        step, longest = max(_STRIP, _BLOCK_ENTRIES // outputs), int(facts.nonzeros.max())

        def work(part: slice) -> None:
            for first in range(part.start, part.stop, step):
                block = slice(first, min(first + step, part.stop))
                out = np.empty((block.stop - first, outputs))
                _expand(kernel, self, rows, facts.squared_norms, longest, first, out)
                deliver(block, out)

        per_value = 0.7 + 0.07 * (facts.nonzeros.mean() + outputs)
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
        # Written always and kept only if non-zero, which avoids a branch.
        if len(rows.starts):
            for entry in range(start, stop):
                offsets[cursor], values[cursor] = at(rows.columns, entry) * _PANEL, at(x, entry)
                cursor += np.uint64(at(x, entry) != 0)
        else:
            kept = cursor
            for column in range(rows.width):
                offsets[cursor] = column
                cursor += np.uint64(at(x, start + column) != 0)
            for k in range(kept, cursor):
                values[k], offsets[k] = at(x, start + at(offsets, k)), at(offsets, k) * _PANEL
        strip.starts[i + 1] = cursor


@inlined
def _products(
    kernel: Kernel, centres: FullCentres, width: int, first: int, like: Lanes, strip: _Strip
) -> None:
    """For as many centres as `like` has lanes: dot products, or the RBF kernel's own values."""
    base = first // _PANEL * _PANEL * width + first % _PANEL
    for i in range(len(strip.squared_norms)):
        sums = full(like, 0)
        for k in range(at(strip.starts, i), at(strip.starts, i + 1)):
            z = load_like(centres.coordinates, base + at(strip.offsets, k), like)
            sums = fma(z, at(strip.values, k), sums)
        if kernel.kind == RBF:
            norms = load_like(centres.squared_norms, first, like) + at(strip.squared_norms, i)
            sums = gaussian(fma(sums, -2, norms), kernel.gamma)
        store(strip.tile, i * centres.size + first, sums)


@compiled
def _expand(
    kernel: Kernel,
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
        norms = squared_norms[first + row : first + row + count]
        strip = _Strip(starts, offsets, values, norms, tile)
        _gather(rows, first + row, strip)
        for j in range(0, whole, _PANEL):
            _products(kernel, centres, rows.width, j, load_panel(tile, 0), strip)
        for j in range(whole, size, _REGISTER):
            _products(kernel, centres, rows.width, j, zeros(tile), strip)
        if kernel.kind != RBF:
            apply_profile(kernel, tile, count * size)
        for i in range(count):
            for output in range(out.shape[1]):
                sums = zeros(tile)
                for j in range(0, size, _REGISTER):
                    weights = load(centres.weights, output * room + j)
                    sums = fma(load(tile, i * size + j), weights, sums)
                out[row + i, output] = total(sums)
