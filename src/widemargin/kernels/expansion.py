"""Evaluates fitted models: weighted sums of kernel values, in float64 and in blocks."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, Rows, Survey, survey, without_empty_columns
from widemargin.compute.simd import PANEL_BYTES
from widemargin.compute.threads import Team
from widemargin.kernels.embedding import Embedding
from widemargin.kernels.functions import Kernel
from widemargin.kernels.tiles import STRIP, Points, Terms, expand

_BLOCK_ENTRIES = 1 << 18  # of a block's rows or of its outputs, so that both stay in cache
_LANES = PANEL_BYTES // 8


class Expansion:
    """f[o](x) = sum over i of weights[o, i] k(centres[i], x), for a sparse matrix of weights."""

    def __init__(self, kernel: Kernel, centres: Matrix, weights: Matrix) -> None:
        self._kernel, self._centres, self._weights = kernel, centres, weights

    @functools.cached_property
    def _terms(self) -> Terms:
        entries = sp.coo_array(self._weights)
        outputs, sources = (np.asarray(each, np.int64) for each in entries.coords)
        order = np.lexsort((sources, outputs, sources // STRIP))
        return Terms(sources[order], outputs[order], entries.data[order])

    @functools.cached_property
    def _sources(self) -> tuple[Embedding, Points, Array]:
        rows, everything = Rows.of(self._centres), np.arange(self._centres.shape[0])
        with Team(1) as team:
            facts = survey(rows, team)
            embedding = Embedding.choose(self._kernel, rows, facts, everything, np.float64)
            return embedding, *embedding.locate(rows, facts, everything, team)

    def evaluate(
        self, X: Matrix, facts: Survey, team: Team, deliver: Callable[[slice, Array], None]
    ) -> None:
        """Call `deliver(rows, f)` for blocks of the rows of X, from any of the team's threads."""
        _, centres, narrowed = without_empty_columns(self._centres, X)
        if narrowed is not X:
            Expansion(self._kernel, centres, self._weights).evaluate(narrowed, facts, team, deliver)
            return
        (embedding, points, places), terms, rows = self._sources, self._terms, Rows.of(X)
        outputs, stored = self._weights.shape[0], len(rows.values) // rows.height
        step = _LANES * max(1, _BLOCK_ENTRIES // (_LANES * max(outputs, stored)))

        def work(part: slice) -> None:
            for first in range(part.start, part.stop, step):
                block = slice(first, min(first + step, part.stop))
                targets = embedding.locate(rows, facts, np.arange(first, block.stop), team)
                out = np.empty((block.stop - first, outputs))
                expand(self._kernel, points, places, terms, *targets, out)
                deliver(block, out)

        per_row = centres.shape[0] * embedding.entry_cost + len(terms.source) / 8 + 2 * stored
        team.split(work, rows.height, rows.height * (per_row + 4 * outputs), _LANES)
