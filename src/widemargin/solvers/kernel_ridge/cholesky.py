"""A Cholesky factor by blocks, so that a team's threads share the work and Ctrl-C is noticed."""

import functools

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from widemargin.backends.cpu.triangle import blocks_of
from widemargin.native.memory import Array
from widemargin.native.threads import Team

FACTOR_SIDE = 192


def root_and_inverse(A: Array) -> tuple[Array, Array]:
    """The lower triangular L with L L' = A, and its inverse. It reads A's lower triangle."""
    upper, failed = dpotrf(A.T)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return upper.T, dtrtri(upper)[0].T


def inverse_root(A: Array, jitter: float) -> Array:
    """The inverse of the Cholesky factor of A, plus as many jitters as rounding makes it need."""
    added = 0.0
    while np.isfinite(added):
        try:
            return root_and_inverse(A + added * np.eye(len(A)) if added else A)[1]
        except np.linalg.LinAlgError:
            added = 10 * added or jitter or 1e-300
    raise ValueError("The kernel's values are too large to work with. Scale the columns of X.")


class BlockCholesky:
    """Overwrites the lower triangle of A. Raises LinAlgError unless that is positive definite."""

    def __init__(self, A: Array, team: Team) -> None:
        self._L, self._team, self._blocks = A, team, blocks_of(len(A), FACTOR_SIDE)
        self._inverses: list[Array] = []  # of the blocks on the diagonal

        def below(column: slice, rows: slice) -> None:
            rest = A[rows, column] - A[rows, : column.start] @ A[column, : column.start].T
            A[rows, column] = rest @ self._inverses[-1].T

        for place, block in enumerate(self._blocks):
            known = A[block, : block.start]
            A[block, block], inverse = root_and_inverse(A[block, block] - known @ known.T)
            self._inverses.append(inverse)
            team.each(functools.partial(below, block), self._blocks[place + 1 :])

    def solve(self, R: Array) -> Array:
        return np.asarray(dpotrs(self._L.T, R)[0])

    def diagonal(self) -> Array:
        """Of the inverse of A: the squared length of each column of the inverse of L."""
        L, out = self._L, np.empty(len(self._L))

        def work(place: int) -> None:
            own, *later = self._blocks[place:]
            columns = np.empty((len(L), own.stop - own.start))
            columns[own] = self._inverses[place]
            for rows, inverse in zip(later, self._inverses[place + 1 :], strict=True):
                self._team.checkpoint()
                between = slice(own.start, rows.start)
                columns[rows] = -inverse @ (L[rows, between] @ columns[between])
            out[own] = np.einsum("ij,ij->j", columns[own.start :], columns[own.start :])

        self._team.each(work, range(len(self._blocks)))
        return out
