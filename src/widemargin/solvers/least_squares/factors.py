"""Factorisations of the centred, weighted matrix B of a least-squares problem."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs, dtpqrt

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array

_EPSILON = float(np.finfo(np.float64).eps)
_CHOLESKY_CONDITION = 1e9  # of the scaled Gram matrix; refinement then gains 7 digits a pass


class Cholesky(NamedTuple):
    """B'B = U'U after its rows and columns are divided by `scales`."""

    U: Array
    scales: Array
    condition: float

    @classmethod
    def of(cls, gram: Array, noise: Array) -> "Cholesky | None":
        """None unless B is safely of full rank. `noise` is the size of each column's rounding."""
        if not (gram.diagonal() > 0).all():
            return None
        scales = np.sqrt(gram.diagonal())
        scaled = gram / scales / scales[:, None]
        U, failed = dpotrf(scaled)
        inverse = 0.0 if failed else dpocon(U, np.abs(scaled).sum(axis=0).max())[0]
        safe = inverse > max(1 / _CHOLESKY_CONDITION, 1e4 * np.square(noise / scales).max())
        return cls(U, scales, 1 / inverse) if safe else None

    @property
    def rank(self) -> int:
        return len(self.U)

    def solve(self, right: Array) -> Array:
        return np.asarray(dpotrs(self.U, right / self.scales)[0] / self.scales)

    def excess(self, gradient: Array) -> float:
        """g' (B'B)^-1 g: how far a quadratic with half this gradient is above its minimum."""
        return max(float(gradient @ self.solve(gradient)), 0.0)


class Spectrum(NamedTuple):
    """The singular vectors of B with unit columns, split by whether rounding explains them."""

    root: Array  # root @ root.T inverts B'B on the directions that are kept
    null: Array  # the other directions, for unit columns
    scales: Array
    inverse: Array  # the pseudo-inverse of B'B is inverse @ root.T, in the user's units
    condition: float = np.inf

    @classmethod
    def of(cls, R: Array, noise: Array) -> "Spectrum":
        """From a matrix with R'R = B'B. If it has fewer rows than columns, `null` is partial."""
        scales = np.linalg.norm(R, axis=0)
        varies = scales > noise
        scales = np.where(varies, scales, 1)
        _, values, vectors = scipy.linalg.svd(R / scales * varies, full_matrices=False)
        floor = 8 * _EPSILON * np.sqrt(len(R)) * values[0]
        blur = floor + np.linalg.norm(vectors * (noise / scales * varies), axis=1)
        kept = values > blur
        null, root = vectors[~kept].T, vectors[kept].T / values[kept] * (varies / scales)[:, None]
        trace = min(1e-8, blur[~kept].max(initial=0) / values[kept].min(initial=np.inf))
        if len(R) < len(scales):
            shortest = _in_row_space(root, vectors[kept].T * (scales * varies)[:, None])
        else:
            shortest = _least_norm(root, null, scales, trace)
        # If the units are too far apart for that, a right fit matters more than a short one.
        harmless = np.abs(R @ (shortest - root)).max(initial=0) < 1e-3
        null[np.abs(null) < trace] = 0
        return cls(root, null, scales, shortest if harmless else root)

    @property
    def rank(self) -> int:
        return int(self.root.shape[1])

    def solve(self, right: Array) -> Array:
        return np.asarray(self.inverse @ (self.root.T @ right))

    def excess(self, gradient: Array) -> float:
        return float(np.square(gradient @ self.root).sum())


def _in_row_space(W: Array, basis: Array) -> Array:
    """W's projection on a basis, whose largest rows go first to keep the others accurate."""
    order, Q = np.argsort(-np.abs(basis).max(axis=1, initial=0)), np.empty_like(basis)
    Q[order] = np.linalg.qr(basis[order])[0]
    return np.asarray(Q @ (Q.T @ W))


def _least_norm(W: Array, null: Array, scales: Array, trace: float) -> Array:
    """The shortest coefficients, in the user's units, that fit as each column of W does.

    A null direction's entries below `trace` are rounding, which a column's units could magnify.
    """
    if null.size == 0 or W.size == 0:
        return W
    # Mixing the directions would lose those of large columns, so each gets its own pivot.
    pivots = scipy.linalg.qr(
        ((np.abs(null) >= trace) * null / scales[:, None]).T, mode="r", pivoting=True
    )[1]
    basis = np.linalg.solve(null[pivots[: null.shape[1]]].T, null.T).T
    basis = np.where(np.abs(basis) < trace, 0, basis) / scales[:, None]
    basis /= np.linalg.norm(basis, axis=0)
    return np.asarray(W - basis @ np.linalg.solve(basis.T @ basis, basis.T @ W))


def stacked(triangle: Array, rows: Array) -> Array:
    """The R factor of a triangle with these rows below it."""
    return np.asarray(dtpqrt(0, min(32, len(triangle)), triangle, rows)[0])


def triangle(design: StoredDesign, weights: Array, Y: Array | None = None) -> Array:
    """The R factor of the weighted [1, X - centre, Y], by Householder reflections on blocks."""
    ones, size = design.width - 1, design.width + (0 if Y is None else Y.shape[1])
    order = np.r_[ones, :ones, design.width : size]

    def work(part: slice) -> Array:
        R = np.zeros((size, size), order="F")
        for _, block in design.blocks(part, weights, Y):
            R = stacked(R, block.take(order, axis=1))
        return R

    R, *others = design.over_parts(work, 4 * design.gram_cost())
    for other in others:
        R = stacked(R, other)
    return R
