"""Evaluates fitted models: weighted sums of kernel values, in float64 and in blocks.

Where only their signs matter, float32 first settles the rows that its rounding cannot tip.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.backends.cpu.thin_rows import FullCentres, suits
from widemargin.backends.tiles.bands import STRIP, Points
from widemargin.backends.tiles.layout import RowLayout
from widemargin.backends.tiles.tiles import Weights, expand
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.terms import L1
from widemargin.native.memory import Array, padded
from widemargin.native.once import cached_property
from widemargin.native.rows import (
    Matrix,
    Rows,
    RowStatistics,
    row_statistics,
    without_empty_columns,
)
from widemargin.native.simd import BAND_BYTES
from widemargin.native.threads import Team

_BLOCK_ENTRIES = 1 << 18  # of a block's rows or of its outputs, so that both stay in cache
_SURELY_ALLOWED = 1e200  # a squared norm
_LANES = BAND_BYTES // 4
_UNDERFLOW = 1e-10  # squared, more than float32 can lose of a kernel value in that way
_WORTH_SCREENING, _FEWEST_SCREENED = 500_000, 32  # nanoseconds in float64; rows, and centres


class Signs(NamedTuple):
    """Says that only the signs of f + intercepts matter."""

    intercepts: Array
    is_settled: Callable[[Array], Array]  # each row, given signs that are 0 where in doubt


class _Screen(NamedTuple):
    """The centres in float32."""

    layout: RowLayout
    points: Points
    places: Array
    reach: Array  # times a row's `_worst_rounding`, the most by which each sum can be wrong


def _worst_rounding(layout: RowLayout, points: Points, facts: RowStatistics, rows: Array) -> Array:
    """`RowLayout.rounding` if the errors of a sum all lean one way, and doubled for the others."""
    norms, terms = layout.sizes(points)
    norms = facts.squared_norms[rows] if layout.centre is None else norms
    if layout.by_differences and layout.kernel.terms[0].inner == L1:
        norms = norms * terms  # rounded coordinates move an L1 distance by the row's L1 norm
    return np.asarray(2 * layout.rounding(norms, (terms + 1.0) ** 2) + _UNDERFLOW)


class ExpansionEvaluator:
    """f[o](x) = sum over i of weights[o, i] k(centres[i], x), for a sparse matrix of weights."""

    def __init__(self, kernel: Kernel, centres: Matrix, weights: Matrix) -> None:
        self._kernel, self._weights = kernel, weights
        self._used, self._centres = (
            without_empty_columns(centres) if kernel.plain_term else (None, centres)
        )
        if self._used is not None:  # one more column stands for all that no centre uses
            parts = self._centres.data, self._centres.indices, self._centres.indptr
            self._centres = sp.csr_array(parts, (centres.shape[0], len(self._used) + 1))

    def _narrowed(self, X: Matrix, used: Array) -> Matrix:
        """X in the centres' columns, with the length of the rest of each row in the last."""
        X = sp.csr_array(X)
        places = np.minimum(used.searchsorted(X.indices), len(used) - 1)
        known = used[places] == X.indices
        power = 1 if self._kernel.terms[0].inner == L1 else 2
        parts = np.where(known, X.data, np.abs(X.data, dtype=np.float64) ** power)
        columns, shape = np.where(known, places, len(used)), (X.shape[0], len(used) + 1)
        narrow = sp.csr_array((parts, columns, X.indptr.copy()), shape)
        narrow.sum_duplicates()
        np.power(narrow.data, 1 / power, out=narrow.data, where=narrow.indices == len(used))
        return narrow

    @cached_property
    def _nonzero_weights(self) -> Weights:
        entries = sp.coo_array(self._weights)
        outputs, sources = (np.asarray(each, np.int64) for each in entries.coords)
        order = np.lexsort((sources, outputs, sources // STRIP))
        return Weights(sources[order], outputs[order], entries.data[order])

    @cached_property
    def _sources(self) -> tuple[RowLayout, Points, Array]:
        rows, everything = Rows.of(self._centres), np.arange(self._centres.shape[0])
        with Team(1) as team:
            facts = row_statistics(rows, team)
            layout = RowLayout.choose(self._kernel, rows, facts, everything, np.float64)
            return layout, *layout.locate(rows, facts, everything, team)

    @cached_property
    def _screen(self) -> _Screen | None:
        rows, everything = Rows.of(self._centres), np.arange(self._centres.shape[0])
        with Team(1) as team:
            facts = row_statistics(rows, team)
            layout = RowLayout.in_single(self._kernel, rows, facts, everything, False)
            if layout is None or layout.packing:
                return None
            points, places = layout.locate(rows, facts, everything, team)
        reach = abs(self._weights) @ _worst_rounding(layout, points, facts, everything)
        return _Screen(layout, points, places, reach)

    @cached_property
    def _full_centres(self) -> FullCentres:
        return FullCentres.of(self._centres, self._weights)

    def evaluate(
        self,
        X: Matrix,
        statistics_of: Callable[[Team], RowStatistics],
        team: Team,
        deliver: Callable[[slice, Array], None],
        signs: Signs | None = None,
    ) -> None:
        """Call `deliver(rows, f)` for blocks of the rows of X, from any of the team's threads.

        `statistics_of` gives X's row_statistics, or raises if X has a value that is not allowed.
        With `signs`, a row's f is left in float32's precision if that settles it.
        """

        def check(squared_norms: Array) -> None:
            if not squared_norms.max() < _SURELY_ALLOWED:
                statistics_of(Team(1))

        if self._used is None and suits(self._sources[0], self._weights, X):
            self._full_centres.evaluate(self._kernel.records, X, check, team, deliver)
            return
        facts = statistics_of(team)
        if self._used is not None:
            X = self._narrowed(X, self._used)
            facts = row_statistics(Rows.of(X), team)
        (layout, points, places), rows = self._sources, Rows.of(X)
        kernel, weights = self._kernel.records, self._nonzero_weights
        outputs, centres = self._weights.shape
        stays_sparse = layout.sparse and layout.centre is None
        stored = len(rows.values) // rows.height if stays_sparse else rows.width
        step = _LANES * max(1, _BLOCK_ENTRIES // (_LANES * max(outputs, stored)))

        per_row = centres * layout.entry_cost + len(weights.source) / 8 + 2 * stored
        cost = rows.height * (per_row + 4 * outputs)
        screens = cost > _WORTH_SCREENING and min(rows.height, centres) >= _FEWEST_SCREENED
        screen = self._screen if screens and signs else None

        def exactly(picked: Array) -> Array:
            out = np.empty((len(picked), outputs))
            expand(kernel, points, places, weights, *layout.locate(rows, facts, picked, team), out)
            return out

        def roughly(picked: Array, screen: _Screen, signs: Signs) -> Array:
            out = np.empty((len(picked), outputs))
            with np.errstate(all="ignore"):  # a row beyond float32's range is left in doubt
                targets = screen.layout.locate(rows, facts, picked, team)
                expand(kernel, screen.points, screen.places, weights, *targets, out)
                rounding = _worst_rounding(screen.layout, targets[0], facts, picked)
                values, errors = out + signs.intercepts, rounding[:, None] * screen.reach
                known = np.subtract(values > errors, values < -errors, dtype=np.float64)
                is_settled = signs.is_settled(known) & np.isfinite(out.sum(axis=1))
            if len(doubtful := np.flatnonzero(~is_settled)):
                out[doubtful] = exactly(picked[doubtful])
            return out

        def work(part: slice) -> None:
            for first in range(part.start, part.stop, step):
                picked = np.arange(first, min(first + step, part.stop))
                values = roughly(picked, screen, signs) if screen and signs else exactly(picked)
                deliver(slice(first, first + len(picked)), values)

        team.split(work, rows.height, cost, padded(1, np.float32))
