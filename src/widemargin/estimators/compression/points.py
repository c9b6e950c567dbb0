"""Kernel values between rows and vectors, and their derivatives with respect to the vectors."""

from typing import NamedTuple, Self

import numpy as np

from widemargin.compute.matrices import stacked
from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, dense, is_sparse
from widemargin.estimators.validation import canonical
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.low_rank import Tiles
from widemargin.kernels.terms import DOT, L1, Term

_FARTHEST = 200.0  # beyond it, products of kernel values would be denormal, and so slow


class Points(NamedTuple):
    """Rows with their squared lengths, which may include columns that `values` leaves out."""

    values: Matrix
    norms: Array

    @classmethod
    def of(cls, X: Matrix) -> Self:
        norms = X.power(2).sum(axis=1) if is_sparse(X) else np.einsum("ij,ij->i", X, X)
        return cls(X, np.asarray(norms).ravel())

    def take(self, rows: Array | slice) -> "Points":
        return Points(self.values[rows], self.norms[rows])

    def joined(self, other: "Points") -> "Points":
        return Points(stacked(self.values, other.values), np.append(self.norms, other.norms))


def smooth_term(kernel: Kernel) -> Term | None:
    """The kernel's one term, if a matrix product gives its values and their gradient."""
    term = kernel.plain_term
    return term if term and term.inner != L1 else None


def _arguments(term: Term, rows: Points, vectors: Points) -> Array:
    """gamma times each dot product or squared distance."""
    s = dense(rows.values @ vectors.values.T)
    if term.inner == DOT:
        s *= term.gamma
        return s
    s *= -2 * term.gamma
    s += term.gamma * rows.norms[:, None]
    s += term.gamma * vectors.norms
    return np.clip(s, 0, _FARTHEST, out=s)


def kernel_values(kernel: Kernel, rows: Points, vectors: Points) -> Array:
    """K[i, j] = k(rows[i], vectors[j])."""
    if term := smooth_term(kernel):
        return np.asarray(term.profile(np, _arguments(term, rows, vectors)))
    tiles = Tiles(kernel, canonical(rows.values), canonical(vectors.values))
    return tiles(np.arange(len(vectors.norms))).copy()


def pull(kernel: Kernel, rows: Points, vectors: Points, K: Array, slopes: Array) -> Array:
    """The gradient of sum(slopes * K) in the vectors, which are dense. It spoils `slopes`."""
    term = smooth_term(kernel)
    assert term is not None
    slopes *= term.slope(lambda: _arguments(term, rows, vectors), K)
    if term.inner == DOT:
        return np.asarray(term.gamma * (slopes.T @ rows.values))
    away = slopes.sum(axis=0)[:, None] * vectors.values - slopes.T @ rows.values
    return np.asarray(2 * term.gamma * away)
