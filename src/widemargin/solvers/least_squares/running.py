"""All that least squares needs of its rows, in memory that does not grow with them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array
from widemargin.solvers.least_squares.condensing import block_triangle, equivalent_rows
from widemargin.solvers.least_squares.factors import Spectrum, stacked
from widemargin.solvers.least_squares.solver import LeastSquaresSolver

_EPSILON = float(np.finfo(np.float64).eps)


class Root(NamedTuple):
    """R'R is B'B, where B is the weighted [1, [X, Y] - origin]."""

    R: Array
    origin: Array
    columns: int  # of X
    precision: float  # of X's entries, as they were given
    joins: int = 0
    has_ones: bool = True  # or else R's first column is wrong, and no intercept can be fitted

    @classmethod
    def of(cls, design: StoredDesign, Y: Array, weights: Array) -> "Root":
        offsets = Y[np.argmax(weights > 0)]
        R = block_triangle(design, Y, weights, offsets)
        return cls(R, np.concatenate([design.centre, offsets]), design.width - 1, design.precision)

    @classmethod
    def after(cls, solver: LeastSquaresSolver) -> Callable[[], "Root"]:
        """From the QR factor if the fit needed one, or else later from its Gram matrix."""
        design, weight = solver.design, float(solver.weights.sum())
        origin, has_ones = np.concatenate([design.centre, solver._offsets]), design.intercept
        root = cls(np.empty(0), origin, design.width - 1, design.precision, has_ones=has_ones)
        needed_qr = any(isinstance(factor, Spectrum) for factor in solver._factors.values())
        if needed_qr or "_triangle" in vars(solver):
            R = solver._triangle
            return lambda: root._replace(R=R)
        moments = solver._moments
        return lambda: root._replace(R=_from_moments(moments, weight, has_ones=has_ones))

    def joined(self, batch: "Root") -> "Root":
        """With more rows, which came from `of`."""
        moved = batch.R.copy(order="F")
        moved[0, 1:] += moved[0, 0] * (batch.origin - self.origin)
        precision = max(self.precision, batch.precision)
        return self._replace(R=stacked(moved, self.R), precision=precision, joins=self.joins + 1)

    @property
    def rounding(self) -> float:
        """Each join adds to it, which must not pass for a difference between collinear columns."""
        return max(self.precision, 2 * _EPSILON * math.sqrt(1 + self.joins))

    def rows(self) -> tuple[Array, Array, Array]:
        """A few rows X and Y, and their weights, with the objective of all. R is a triangle."""
        return equivalent_rows(self.R, self.origin, self.columns)


def _from_moments(moments: tuple[Array, ...], weight: float, *, has_ones: bool) -> Array:
    xx, xy, yy, x_means, y_means, uncentred = moments
    scales = np.sqrt(np.where(uncentred > 0, uncentred, 1))
    U, pivots, rank, _ = dpstrf(xx / scales / scales[:, None])
    U, pivots, (columns, targets) = np.triu(U[:rank]), pivots - 1, xy.shape
    explained = (xy / scales[:, None])[pivots[:rank]]
    if rank:
        explained = solve_triangular(U[:, :rank], explained, trans="T")
    left = np.sqrt(np.maximum(yy - np.square(explained).sum(axis=0), 0))
    R = np.zeros((1 + rank + targets, 1 + columns + targets))
    R[0] = math.sqrt(weight) * np.r_[has_ones, x_means, y_means]
    R[1 : 1 + rank, 1 + pivots] = U * scales[pivots]
    R[1:, 1 + columns :] = np.vstack([explained, np.diag(left)])
    return R
