"""Kernel values between rows and vectors, and their derivatives with respect to the vectors."""

from typing import NamedTuple, Self

import numpy as np

from widemargin.backends.low_rank import Tiles
from widemargin.base.validation import canonical
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.terms import DOT, L1, Term
from widemargin.native.matrices import stacked
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse

_FARTHEST = 200.0  # beyond it, products of kernel values would be denormal, and so slow


class NormedRows(NamedTuple):
    """Rows with their squared lengths, which may include columns that `values` leaves out."""

    values: Matrix
    norms: Array

    @classmethod
    def of(cls, X: Matrix) -> Self:
        norms = X.power(2).sum(axis=1) if is_sparse(X) else np.einsum("ij,ij->i", X, X)
        return cls(X, np.asarray(norms).ravel())

    def take(self, rows: Array | slice) -> "NormedRows":
        return NormedRows(self.values[rows], self.norms[rows])

    def joined(self, other: "NormedRows") -> "NormedRows":
        return NormedRows(stacked(self.values, other.values), np.append(self.norms, other.norms))


def smooth_term(kernel: Kernel) -> Term | None:
    """The kernel's one term, if a matrix product gives its values and their gradient."""
    term = kernel.plain_term
    return term if term and term.inner != L1 else None


def _arguments(term: Term, rows: NormedRows, vectors: NormedRows) -> Array:
    """gamma times each dot product or squared distance."""
    s = dense(rows.values @ vectors.values.T)
    if term.inner == DOT:
        s *= term.gamma
        return s
    s *= -2 * term.gamma
    s += term.gamma * rows.norms[:, None]
    s += term.gamma * vectors.norms
    return np.clip(s, 0, _FARTHEST, out=s)


def kernel_values(kernel: Kernel, rows: NormedRows, vectors: NormedRows) -> Array:
    """K[i, j] = k(rows[i], vectors[j])."""
    if term := smooth_term(kernel):
        return np.asarray(term.profile(np, _arguments(term, rows, vectors)))
    tiles = Tiles(kernel, canonical(rows.values), canonical(vectors.values))
    return tiles(np.arange(len(vectors.norms))).copy()


def pull(kernel: Kernel, rows: NormedRows, vectors: NormedRows, K: Array, slopes: Array) -> Array:
    """The gradient of sum(slopes * K) in the vectors, which are dense. It spoils `slopes`."""
    term = smooth_term(kernel)
    assert term is not None
    slopes *= term.slope(lambda: _arguments(term, rows, vectors), K)
    if term.inner == DOT:
        return np.asarray(term.gamma * (slopes.T @ rows.values))
    away = slopes.sum(axis=0)[:, None] * vectors.values - slopes.T @ rows.values
    return np.asarray(2 * term.gamma * away)
