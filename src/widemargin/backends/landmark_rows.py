"""Passes over K[landmarks, rows], for rows in memory or for one block of them on a worker."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.backends.cpu.triangle import blocks_of
from widemargin.backends.low_rank import Tiles
from widemargin.base.partitioned import add
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team

_ROWS = 512  # of a tile
_GROUPS = 16  # of tiles, each with its own sum, so that threads change no bit
_SINGLE_RANGE = 1e7  # of the landmarks' entries
_CHUNK, _BAND = 2048, 256  # rows and landmarks of one product in a Gram matrix


class LandmarkRows(NamedTuple):
    """The rows with any weight. A random sample comes first, and its tiles are the first kept."""

    kernel: Kernel
    vectors: Matrix
    X: Matrix
    order: Array
    sample_size: int
    stored: Array  # the first tiles, in the search's precision

    @classmethod
    def of(
        cls,
        X: Matrix,
        weights: Array,
        kernel: Kernel,
        vectors: Matrix,
        sampled: float,
        stored: float,
        team: Team | None,
    ) -> "LandmarkRows":
        """`sampled` and `stored` are shares of the rows."""
        rows = np.flatnonzero(weights)
        is_drawn = np.random.default_rng(0).random(len(rows)) < sampled
        order, dtype = np.append(rows[is_drawn], rows[~is_drawn]), search_precision(kernel, vectors)
        spans = blocks_of(len(order), _ROWS)
        kept = np.empty((int(min(stored, 1) * len(spans)), vectors.shape[0], _ROWS), dtype)
        tiles = Tiles(kernel, vectors, X, dtype)

        def work(place: int) -> None:
            picked = order[spans[place]]
            kept[place, :, : len(picked)] = tiles(picked)

        (team or Team(1)).each(work, range(len(kept)))
        return cls(kernel, vectors, X, order, int(is_drawn.sum()), kept)

    def summed(
        self,
        work: Callable[[Array, Array], Any],
        team: Team | None,
        *,
        sample: bool,
        in_double: bool,
    ) -> Any:
        """The sum of `work(rows, their tile)` over all rows, or over those of the sample."""
        spans = blocks_of(self.sample_size if sample else len(self.order), _ROWS)
        dtype = np.float64 if in_double else self.stored.dtype.type
        team, sums = team or Team(1), dict[int, Any]()
        known = len(self.stored) if dtype == self.stored.dtype else 0
        tiles = Tiles(self.kernel, self.vectors, self.X, dtype) if known < len(spans) else None

        def run(group: int) -> None:
            for place in range(group, len(spans), _GROUPS):
                team.checkpoint()
                rows = self.order[spans[place]]
                tile = (
                    tiles(rows) if tiles and place >= known else self.stored[place, :, : len(rows)]
                )
                part = work(rows, tile)
                sums[group] = add(sums[group], part) if group in sums else part

        team.each(run, groups := range(min(len(spans), _GROUPS)))
        whole = work(self.order[:0], np.empty((self.vectors.shape[0], 0)))
        for group in groups:
            whole = add(whole, sums[group])
        return whole

    def gram(self, rows: Array, weights: Array, team: Team | None) -> Array:
        """The lower triangle of A diag(weights) A', where A is K[landmarks, rows] above ones."""
        size, team = self.vectors.shape[0] + 1, team or Team(1)
        out, A, roots = np.zeros((size, size)), np.empty((size, _CHUNK)), np.sqrt(weights)
        tiles = Tiles(self.kernel, self.vectors, self.X[rows]) if len(rows) else None

        def fill(span: slice) -> None:
            assert tiles is not None
            picked = np.arange(span.start, span.stop) + chunk.start
            np.multiply(tiles(picked), roots[picked], out=A[:-1, span])
            A[-1, span] = roots[picked]

        def multiply(band: slice) -> None:
            used = A[: band.stop, : chunk.stop - chunk.start]
            out[band, : band.stop] += used[band] @ used.T

        for chunk in blocks_of(len(rows), _CHUNK):
            team.each(fill, blocks_of(chunk.stop - chunk.start, _BAND))
            team.each(multiply, blocks_of(size, _BAND // 2)[::-1])
        return out


def search_precision(kernel: Kernel, vectors: Matrix) -> type[np.floating]:
    """Float32 for a kernel of distances, whose values cannot overflow it."""
    is_modest = 1 / _SINGLE_RANGE < abs(vectors).max() * kernel.stretch() < _SINGLE_RANGE
    return np.float32 if kernel.is_local and is_modest else np.float64
