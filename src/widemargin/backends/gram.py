"""The operations on a kernel matrix K that the dual solver is written against."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from widemargin.backends.tiles.bands import Points
from widemargin.backends.tiles.layout import RowLayout
from widemargin.backends.tiles.on_demand import OnDemand
from widemargin.backends.tiles.strips import DEPTH
from widemargin.backends.tiles.tiles import Weights, expand, fill
from widemargin.kernels.terms import L1
from widemargin.native.jit import compiled
from widemargin.native.memory import Array, padded
from widemargin.native.simd import (
    BAND_BYTES,
    at,
    fma,
    load,
    load_like,
    register_lanes,
    store,
    widen,
)
from widemargin.native.threads import Team

_PACKING = 50  # packing a target row costs about as much as this many kernel values
_MOST_FEATURE_BYTES = 12 << 20  # a single row reads them all, so they should stay in a cache


class Gram(ABC):
    """A symmetric matrix that need not exist in memory.

    Its row i is row `index[i]` of the data, so a subset of its rows costs nothing to make.
    """

    index: Array
    dtype: np.dtype[np.floating]
    team: Team
    entry_cost: float  # rough nanoseconds for one entry
    rows_kept = 0  # how many whole rows can be used again without computing them
    on_demand: OnDemand | None = None  # the matrix as compiled code can read it, row by row
    repeatable = True  # an entry has the same bits in whichever tile it is computed
    rounding: Array  # entry (i, j) is within about rounding[i] * rounding[j] of the truth

    @abstractmethod
    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        """Write K[rows, columns] into `out`, whose rows are padded to whole panels."""

    @abstractmethod
    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        """K[rows, columns] @ weights, summed in float64."""

    def product(self, rows: Array, beta: Array) -> Array:
        """K[rows] @ beta, for a vector that is mostly zeros."""
        columns = np.flatnonzero(beta != 0)
        return self.times(rows, columns, beta[columns])

    def square(self, rows: Array, out: Array) -> None:
        """The same as `tile` for K[rows, rows], of which half may be copied from the other."""
        self.tile(rows, rows, out)

    def block(self, rows: Array) -> Array:
        """K[rows, rows], padded with finite values; valid until this thread's next block."""
        out = self._buffer("block", len(rows), len(rows))
        self.square(rows, out)
        return out

    def restrict(self, rows: Array) -> Self:
        """K[rows, rows] as a matrix of its own."""
        subset = copy.copy(self)
        subset.index, subset.rounding = self.index.take(rows), self.rounding.take(rows)
        return subset

    def _buffer(self, name: str, height: int, width: int) -> Array:
        width = padded(width, self.dtype)
        return self.team.scratch.get(name, height * width, self.dtype).reshape(height, width)


class ComputedGram(Gram):
    """Computes each entry from the two rows, whenever it is asked for."""

    def __init__(
        self,
        layout: RowLayout,
        locate: Callable[[Array], tuple[Points, Array]],
        rounding: Array,
        width: int,
        team: Team,
    ) -> None:
        self.width = -(-width // 2) if layout.is_whole else width  # as stored
        self.kernel, self.layout, self._locate = layout.kernel.records, layout.key, locate
        self.index, self.rounding, self.team = np.arange(len(rounding)), rounding, team
        self.dtype, self.entry_cost = layout.dtype, layout.entry_cost
        self.repeatable = not (layout.sparse and layout.by_differences)
        term = layout.kernel.plain_term
        # Tiles sum a longer dense row in parts, so a single row would have other bits.
        needs_tiles = term is None or (term.inner == L1 if layout.sparse else self.width > DEPTH)
        self._has_single_rows = not needs_tiles

    def located(self) -> tuple[Points, Array]:
        """Points that hold the rows of X, and where each is."""
        return self._locate(self.index)

    def suits_single_rows(self, size: int) -> bool:
        """Whether, for so many rows, to compute one row of K at a time costs little more."""
        is_possible = self._has_single_rows and self.repeatable
        fits = size * self.width * self.dtype.itemsize <= _MOST_FEATURE_BYTES
        return is_possible and fits

    def _over_targets(self, work: Callable[[slice], None], targets: int, sources: int) -> None:
        cost = targets * (sources + _PACKING) * self.entry_cost
        self.team.split(work, targets, cost, BAND_BYTES // self.dtype.itemsize)

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        self.tile_at(rows, columns, out, np.arange(len(rows)))

    def tile_at(self, rows: Array, columns: Array, out: Array, out_rows: Array) -> None:
        """The same, into these rows of `out`."""
        sources = self._locate(self.index[rows])

        def work(part: slice) -> None:
            targets = self._locate(self.index[columns[part]])
            fill(self.kernel, *sources, *targets, out, out_rows, part.start, False)

        self._over_targets(work, len(columns), len(rows))

    def square(self, rows: Array, out: Array) -> None:
        (points, places), lanes = self._locate(self.index[rows]), BAND_BYTES // self.dtype.itemsize
        bands, order = -(-len(rows) // lanes), np.arange(len(rows))

        def work(part: slice) -> None:  # its share of the triangle's area
            first, last = (lanes * math.isqrt(end) for end in (part.start, part.stop))
            fill(self.kernel, points, places, points, places[first:last], out, order, first, True)

        self.team.split(work, bands**2, len(rows) * (len(rows) / 2 + _PACKING) * self.entry_cost, 1)

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        sources, out = self._locate(self.index[columns]), np.empty((len(rows), 1))
        factors = Weights(np.arange(len(columns)), np.zeros(len(columns), np.int64), weights)

        def work(part: slice) -> None:
            expand(
                self.kernel,
                *sources,
                factors,
                *self._locate(self.index.take(rows[part])),
                out[part],
            )

        self._over_targets(work, len(rows), len(columns))
        return out[:, 0]


@compiled
def add_rows(matrix: Array, rows: Array, weights: Array, first: int, out: Array) -> None:
    """out += weights @ matrix[rows, first : first + len(out)], in float64."""
    step, width, last = register_lanes(matrix), matrix.shape[1], len(rows) - 1
    whole = len(out) - len(out) % step
    for i in range(0, len(rows), 4):  # four rows share each load and store of `out`
        a, b = rows[i] * width + first, rows[min(i + 1, last)] * width + first
        c, d = rows[min(i + 2, last)] * width + first, rows[min(i + 3, last)] * width + first
        wa, wb = weights[i], weights[i + 1] if i + 1 <= last else 0.0
        wc, wd = weights[i + 2] if i + 2 <= last else 0.0, weights[i + 3] if i + 3 <= last else 0.0
        for k in range(0, whole, step):
            values = load(matrix, a + k)
            total = fma(widen(values), wa, load_like(out, k, values))
            total = fma(widen(load(matrix, b + k)), wb, total)
            total = fma(widen(load(matrix, c + k)), wc, total)
            store(out, k, fma(widen(load(matrix, d + k)), wd, total))
        for k in range(whole, len(out)):
            out[k] += at(matrix, a + k) * wa + at(matrix, b + k) * wb
            out[k] += at(matrix, c + k) * wc + at(matrix, d + k) * wd


def combine_rows(matrix: Array, rows: Array, weights: Array, out: Array, team: Team) -> None:
    """out += weights @ matrix[rows], on all threads."""

    def work(part: slice) -> None:
        add_rows(matrix, rows, weights, part.start, out[part])

    team.split(work, len(out), 0.05 * matrix.itemsize * len(rows) * len(out), 64)
