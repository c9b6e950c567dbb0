"""Kernel values between rows and vectors, and their derivatives with respect to the vectors."""

from typing import NamedTuple, Self

import numpy as np

from widemargin.compute.matrices import stacked
from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, dense, is_sparse
from widemargin.kernels.functions import POLY, RBF, Kernel

_LOWEST_EXPONENT = -200.0  # products of smaller values would be denormal, and so slow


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


def _arguments(kernel: Kernel, rows: Points, vectors: Points) -> Array:
    """u = -gamma |x - z|**2 for the RBF kernel, and gamma x.z + coef0 for the others."""
    u = dense(rows.values @ vectors.values.T)
    if kernel.kind != RBF:
        u *= kernel.gamma
        u += kernel.coef0
        return u
    u *= 2 * kernel.gamma
    u -= kernel.gamma * rows.norms[:, None]
    u -= kernel.gamma * vectors.norms
    return np.clip(u, _LOWEST_EXPONENT, 0, out=u)


def kernel_values(kernel: Kernel, rows: Points, vectors: Points) -> Array:
    """K[i, j] = k(rows[i], vectors[j]), for any kernel but the linear one."""
    u = _arguments(kernel, rows, vectors)
    if kernel.kind == POLY:
        return _power(u, kernel.degree)
    return np.exp(u, out=u) if kernel.kind == RBF else np.tanh(u, out=u)


def _power(base: Array, degree: int) -> Array:
    """By squaring: `np.power` is many times slower."""
    if degree <= 1:
        return base if degree == 1 else np.ones_like(base)
    result = _power(base * base, degree // 2)
    return result * base if degree % 2 else result


def pull(kernel: Kernel, rows: Points, vectors: Points, K: Array, slopes: Array) -> Array:
    """The gradient of sum(slopes * K) in the vectors, which are dense. It spoils `slopes`."""
    if kernel.kind == RBF:
        slopes *= K
        towards = slopes.T @ rows.values - slopes.sum(axis=0)[:, None] * vectors.values
        return np.asarray(2 * kernel.gamma * towards)
    if kernel.kind == POLY:
        slopes *= kernel.degree * _power(_arguments(kernel, rows, vectors), kernel.degree - 1)
    else:
        slopes *= 1 - K * K
    return np.asarray(kernel.gamma * (slopes.T @ rows.values))
