"""Two ways to solve with K + diag(noise): by a factor of it, or by a preconditioner for it."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy.linalg

from widemargin.backends.cpu.triangle import SIDE, Triangle, blocks_of, tile_of
from widemargin.backends.gram import Gram
from widemargin.native.memory import Array
from widemargin.solvers.kernel_ridge.cholesky import FACTOR_SIDE, BlockCholesky, inverse_root

_RANK = 400
_PROBES = 32  # rows whose kernel values place the others
_EPSILON = float(np.finfo(np.float64).eps)


class Inverse(Protocol):
    """Of K + diag(noise), or of something near it."""

    def solve(self, R: Array) -> Array: ...

    def diagonal(self) -> Array: ...


class PseudoInverse:
    """Gives the least-squares solution of least norm, whatever the matrix's eigenvalues."""

    def __init__(self, A: Array) -> None:
        values, vectors = scipy.linalg.eigh(A, driver="evd", overwrite_a=True)
        used = np.abs(values) > len(A) * _EPSILON * np.abs(values).max()
        self._vectors, self._factors = vectors[:, used], 1 / values[used, None]

    def solve(self, R: Array) -> Array:
        return np.asarray(self._vectors @ (self._factors * (self._vectors.T @ R)))

    def diagonal(self) -> Array:
        return np.asarray(np.square(self._vectors) @ self._factors[:, 0])


class FactoredSystem:
    """The matrix in float64, with an exact inverse."""

    is_double = True

    def __init__(self, gram: Gram) -> None:
        self._gram, self._matrix = gram, np.zeros((len(gram.index),) * 2)

        # K stays above the diagonal, and each factor takes its place below.
        def work(block: slice) -> None:
            rows, onward = (
                np.arange(block.start, block.stop),
                np.arange(block.start, len(gram.index)),
            )
            self._matrix[block, block.start :] = tile = tile_of(gram, rows, onward)
            self._own[block.start] = tile[:, : len(rows)].copy()

        self._own: dict[int, Array] = {}  # the blocks on the diagonal
        self._blocks = blocks_of(len(gram.index), FACTOR_SIDE)
        gram.team.each(work, self._blocks)

    def __matmul__(self, V: Array) -> Array:
        out = np.zeros_like(V)
        for block in self._blocks:
            above = self._matrix[block, block.stop :]
            out[block] += self._own[block.start] @ V[block] + above @ V[block.stop :]
            out[block.stop :] += above.T @ V[block]
        return out

    def _with_noise(self, noise: Array) -> Array:
        A = self._matrix

        def work(block: slice) -> None:
            A[block.stop :, block] = A[block, block.stop :].T
            A[block, block] = self._own[block.start] + np.diag(noise[block])

        self._gram.team.each(work, self._blocks)
        return A

    def inverse(self, noise: Array) -> Inverse:
        """It is valid until the next."""
        A = self._with_noise(noise)
        floors = len(A) * _EPSILON * A.diagonal()
        try:
            factor = BlockCholesky(A, self._gram.team)
            if (np.square(A.diagonal()) > floors).all():
                return factor
        except np.linalg.LinAlgError:
            pass
        return PseudoInverse(self._with_noise(noise).copy())


def neighbourhoods(gram: Gram) -> Array:
    """An order of the rows in which each block's are near one another.

    They are halved again and again along the main direction of their kernel values.
    """
    parts = [np.arange(len(gram.index))]

    def halve(place: int) -> None:
        rows, blocks = parts[place], len(blocks_of(len(parts[place])))
        if blocks > 1:
            S = tile_of(gram, rows[:: len(rows) // _PROBES], rows).astype(np.float64)
            S -= S.mean(axis=1, keepdims=True)
            order = np.argsort(np.linalg.eigh(S @ S.T)[1][:, -1] @ S, kind="stable")
            halves[place] = np.split(rows[order], [blocks // 2 * SIDE])

    while max(map(len, parts)) > SIDE:
        halves = [[rows] for rows in parts]
        gram.team.each(halve, range(len(parts)))
        parts = [half for pair in halves for half in pair]
    return np.concatenate(parts)


class IterativeSystem:
    """The matrix in tiles, and a likeness of it that is cheap to invert.

    That is U U' of low rank, plus all that this leaves out within each block of rows. So the rows
    should be in the order of `neighbourhoods`.
    """

    def __init__(self, gram: Gram, budget: float) -> None:
        size, self.is_double = len(gram.index), gram.dtype == np.float64
        self._gram, self._triangle, self._blocks = gram, Triangle(gram, budget), blocks_of(size)
        marks = np.unique(np.linspace(0, size - 1, _RANK).astype(np.int64))
        among = tile_of(gram, marks, marks).astype(np.float64)
        self._jitter = 100 * float(np.finfo(gram.dtype).eps) * among.diagonal().mean()
        # A far smaller jitter would magnify the rounding of the kernel's values.
        shift = max(self._jitter, 1e-10 * among.diagonal().mean())
        root = inverse_root(among + shift * np.eye(len(marks)), shift)
        self._U = np.empty((size, len(marks)), gram.dtype)

        def work(block: slice) -> None:
            self._U[block] = tile_of(gram, np.arange(block.start, block.stop), marks) @ root.T

        gram.team.each(work, self._blocks)

    def __matmul__(self, V: Array) -> Array:
        return self._triangle @ V

    def inverse(self, noise: Array) -> Inverse:
        gram, roots, Q = self._gram, {}, np.empty(self._U.shape)

        def whiten(block: slice) -> Array:
            rows, U = np.arange(block.start, block.stop), self._U[block].astype(np.float64)
            rest = tile_of(gram, rows, rows) - U @ U.T
            rest.flat[:: len(rest) + 1] += noise[block]
            roots[block.start] = inverse_root(rest, self._jitter).astype(gram.dtype)
            Q[block] = roots[block.start] @ U
            return np.asarray(Q[block].T @ Q[block])

        core = np.eye(len(Q.T)) + self._summed(whiten)
        turn = inverse_root(core, _EPSILON * core.diagonal().max()).T
        return _Woodbury([(block, roots[block.start]) for block in self._blocks], Q, turn, gram)

    def _summed(self, work: Callable[[slice], Array]) -> Array:
        """Over the blocks, in their order."""
        team, results = self._gram.team, dict[int, Array]()
        whole: Array = np.zeros(())
        for wave in blocks_of(len(self._blocks), 4 * team.size):
            team.each(
                lambda block: results.__setitem__(block.start, work(block)), self._blocks[wave]
            )
            whole = sum((results.pop(block.start) for block in self._blocks[wave]), whole)
        return whole


class _Woodbury:
    """W' (I - Q T T' Q') W, where W has the given blocks on its diagonal."""

    def __init__(self, roots: list[tuple[slice, Array]], Q: Array, T: Array, gram: Gram) -> None:
        self._roots, self._Q, self._T, self._team = roots, Q, T, gram.team

    def _each(self, work: Callable[[slice, Array], Array], like: Array) -> Array:
        out = np.empty(like.shape)
        self._team.each(lambda pair: out.__setitem__(pair[0], work(*pair)), self._roots)
        return out

    def solve(self, R: Array) -> Array:
        Q, units = self._Q, np.maximum(np.abs(R).max(axis=0), 1e-300)  # keep float32 in range
        parts: dict[int, Array] = {}

        def whiten(block: slice, W: Array) -> Array:
            own: Array = W @ (R[block] / units).astype(W.dtype)
            parts[block.start] = own.T @ Q[block]
            return own

        white = self._each(whiten, R)
        pull = self._T @ (self._T.T @ np.sum([parts[k] for k in sorted(parts)], axis=0).T)
        found = self._each(
            lambda block, W: W.T @ (white[block] - Q[block] @ pull).astype(W.dtype), R
        )
        return np.asarray(found * units)

    def diagonal(self) -> Array:
        def work(block: slice, root: Array) -> Array:
            W, turned = root.astype(np.float64), self._Q[block] @ self._T
            return np.asarray(np.square(W).sum(axis=0) - np.square(turned.T @ W).sum(axis=0))

        return self._each(work, self._Q[:, 0])
