"""Products with a whole kernel matrix, from the tiles of its lower triangle."""

import functools

import numpy as np

from widemargin.backends.gram import Gram
from widemargin.native.jit import compiled
from widemargin.native.memory import Array, aligned_bytes, padded
from widemargin.native.simd import fma, load, prefetch, register_lanes, store, total, zeros

SIDE = 512  # of a tile; whole panels
_GROUPS = 16  # of rows of tiles, each with its own sum, so that threads change no bit


def blocks_of(size: int, side: int = SIDE) -> list[slice]:
    return [slice(first, min(first + side, size)) for first in range(0, size, side)]


def tile_of(gram: Gram, rows: Array, columns: Array) -> Array:
    """K[rows, columns], in memory of its own."""
    out = np.empty((len(rows), padded(len(columns), gram.dtype)), gram.dtype)
    gram.tile(rows, columns, out)
    return out[:, : len(columns)]


@compiled
def _add_both_ways(tile: Array, top: int, left: int, V: Array, out: Array) -> None:
    """Add the products of a tile and of its mirror image, reading it only once.

    V and `out` have a row for each vector, and are padded with zeros to whole panels.
    """
    width, last, share = tile.shape[1], len(tile) - 1, 0.5 if top == left else 1.0
    across = np.zeros((len(V), width), tile.dtype)
    for i in range(0, len(tile), 4):  # four rows share each load and store of `across`
        a, b = i * width, min(i + 1, last) * width
        c, d = min(i + 2, last) * width, min(i + 3, last) * width
        for o in range(len(V)):
            va, vb, vc, vd = V[o, top + i], V[o, top + i + 1], V[o, top + i + 2], V[o, top + i + 3]
            sa = sb = sc = sd = zeros(tile)
            for k in range(0, width, register_lanes(tile)):
                prefetch(tile, (i + 4 + o % 4) * width + k)  # the next four rows
                v, place = load(V, o * V.shape[1] + left + k), o * width + k
                ka, kb = load(tile, a + k), load(tile, b + k)
                kc, kd = load(tile, c + k), load(tile, d + k)
                sa, sb, sc, sd = fma(ka, v, sa), fma(kb, v, sb), fma(kc, v, sc), fma(kd, v, sd)
                mirrored = fma(ka, va, fma(kb, vb, fma(kc, vc, kd * vd)))
                store(across, place, load(across, place) + mirrored)
            out[o, top + i] += share * total(sa)
            out[o, top + i + 1] += share * total(sb)
            out[o, top + i + 2] += share * total(sc)
            out[o, top + i + 3] += share * total(sd)
    for o in range(len(V)):
        for k in range(width):
            out[o, left + k] += share * across[o, k]


class Triangle:
    """Keeps as many tiles as fit in `budget` bytes, and computes the others in each product."""

    def __init__(self, gram: Gram, budget: float = 0) -> None:
        self._gram, self._blocks = gram, blocks_of(len(gram.index))
        tiles, each = (
            len(self._blocks) * (len(self._blocks) + 1) // 2,
            SIDE**2 * gram.dtype.itemsize,
        )
        room = int(min(tiles, budget // each))
        self._memory = aligned_bytes(room * each).view(gram.dtype).reshape(room, SIDE**2)
        self._is_filled = np.zeros(tiles, bool)

    def _tile(self, i: int, j: int) -> Array:
        gram, rows, columns, slot = (
            self._gram,
            self._blocks[i],
            self._blocks[j],
            i * (i + 1) // 2 + j,
        )
        height, width = rows.stop - rows.start, padded(columns.stop - columns.start, gram.dtype)
        is_kept = slot < len(self._memory)
        memory = (
            self._memory[slot]
            if is_kept
            else gram.team.scratch.get("triangle", SIDE**2, gram.dtype)
        )
        tile: Array = memory[: height * width].reshape(height, width)
        if not self._is_filled[slot]:
            gram.tile(
                np.arange(rows.start, rows.stop), np.arange(columns.start, columns.stop), tile
            )
            self._is_filled[slot] = is_kept
        return tile

    def __matmul__(self, V: Array) -> Array:
        """Each tile's sums are in the matrix's own precision, and their total is in float64."""
        gram, count, sums = self._gram, len(self._blocks), {}
        units = np.maximum(np.abs(V).max(axis=0), 1e-300)  # keep float32 in range
        vectors = np.zeros((V.shape[1], padded(len(V), gram.dtype)), gram.dtype)
        vectors[:, : len(V)] = (V / units).T

        def work(group: int) -> None:
            out = sums[group] = np.zeros(vectors.shape)
            for i in range(count - 1 - group, -1, -_GROUPS):
                for j in range(i + 1):
                    gram.team.checkpoint()
                    _add_both_ways(self._tile(i, j), i * SIDE, j * SIDE, vectors, out)

        gram.team.each(work, groups := range(min(count, _GROUPS)))
        whole = functools.reduce(np.ndarray.__iadd__, map(sums.__getitem__, groups))
        return np.ascontiguousarray(whole[:, : len(V)].T * units)
