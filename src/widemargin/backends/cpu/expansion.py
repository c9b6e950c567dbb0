"""Evaluates fitted models: weighted sums of kernel values, in float64 and in blocks."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from widemargin.backends.cpu.layout import RowLayout
from widemargin.backends.cpu.thin_rows import FullCentres, suits
from widemargin.backends.cpu.tiles import STRIP, Points, Weights, expand
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.terms import L1
from widemargin.native.memory import Array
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
_LANES = BAND_BYTES // 8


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
    def _full_centres(self) -> FullCentres:
        return FullCentres.of(self._centres, self._weights)

    def evaluate(
        self,
        X: Matrix,
        statistics_of: Callable[[Team], RowStatistics],
        team: Team,
        deliver: Callable[[slice, Array], None],
    ) -> None:
        """Call `deliver(rows, f)` for blocks of the rows of X, from any of the team's threads.

        `statistics_of` gives X's row_statistics, or raises if X has a value that is not allowed.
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
        stored = len(rows.values) // rows.height if layout.sparse else rows.width
        step = _LANES * max(1, _BLOCK_ENTRIES // (_LANES * max(outputs, stored)))

        def work(part: slice) -> None:
            for first in range(part.start, part.stop, step):
                block = slice(first, min(first + step, part.stop))
                targets = layout.locate(rows, facts, np.arange(first, block.stop), team)
                out = np.empty((block.stop - first, outputs))
                expand(kernel, points, places, weights, *targets, out)
                deliver(block, out)

        per_row = centres * layout.entry_cost + len(weights.source) / 8 + 2 * stored
        team.split(work, rows.height, rows.height * (per_row + 4 * outputs), _LANES)
