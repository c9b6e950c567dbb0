"""Least squares on blocks of rows: a tree of QR factors, and a few rows that stand for all.

If R is the triangle of the weighted [1, X, Y], its first row gives the total weight W and the
means, and its k other rows give the sums of products about the means. The 2k rows

    means +- sqrt(k / W) R[i],   each of weight W / 2k

have the same total, means and sums of products. So they have the same objective everywhere.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.fft import dct

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.design import Design, PartitionedDesign
from widemargin.base.partitioned import each, total
from widemargin.native.memory import Array
from widemargin.native.rows import Rows
from widemargin.solvers.least_squares.factors import stacked, triangle
from widemargin.solvers.least_squares.solver import (
    MOST_COLUMNS,
    Fit,
    LeastSquaresSolver,
    NotFiniteError,
    by_newton,
)
from widemargin.solvers.linear.newton import EXACT, LinearSettings
from widemargin.solvers.linear.problem import Penalty


def block_triangle(design: StoredDesign, Y: Array, weights: Array, offsets: Array) -> Array:
    # The column of ones stays even without an intercept, as the means are wanted.
    rows, picked, centre = design.as_rows()
    with_ones = StoredDesign(rows, centre, design.team, intercept=True).take_rows(picked)
    return triangle(with_ones, weights, Y - offsets)


def equivalent_rows(R: Array, origin: Array, columns: int) -> tuple[Array, Array, Array]:
    """X, Y and the weights of the 2k rows, from the triangle of [1, [X, Y] - origin]."""
    if not np.isfinite(np.square(R).sum()):
        raise NotFiniteError("The weighted sums of squares of X and y overflow float64.")
    weight, count = R[0, 0] ** 2, len(R) - 1
    # Any rotation will do. Without one, all the residual lies in rows whose X is the mean, and
    # the dual bound of a fit with positive=True takes rounding for a gradient.
    spreads = math.sqrt(count / weight) * dct(R[1:, 1:], axis=0, norm="ortho")
    means = origin + R[0, 1:] / R[0, 0]
    X, Y = np.hsplit(np.vstack([means + spreads, means - spreads]), [columns])
    return np.ascontiguousarray(X), Y, np.full(2 * count, weight / (2 * count))


def _first_counted(Y: Array, weights: Array) -> Array:
    return np.asarray(Y[np.flatnonzero(weights)[:1]])


def _earlier(a: Array, b: Array) -> Array:
    return a if len(a) else b


def _typical_row(Y: Array, weights: Array) -> Array:
    """The first row of Y that has any weight."""
    return np.asarray(total(_first_counted, Y, weights, combine=_earlier)[0])


def factors_of(design: Design, Y: Array, weights: Array) -> LeastSquaresSolver:
    """The least-squares problem of stored or of partitioned rows."""
    if not isinstance(design, PartitionedDesign):
        return LeastSquaresSolver(cast(StoredDesign, design), Y, weights)
    offsets = _typical_row(Y, weights)
    R = total(block_triangle, design, Y, weights, offsets, combine=stacked)
    X, Y, weights = equivalent_rows(R, np.concatenate([design.centre, offsets]), design.width - 1)
    few = StoredDesign(Rows.of(X), design.centre, design.team, intercept=design.intercept)
    few.precision = cast(StoredDesign, design.like).precision
    return LeastSquaresSolver(few, Y, weights)


class _TooWide:
    """Partitioned rows whose triangle would be too large. Newton's method needs only products."""

    def __init__(self, design: Design, Y: Array, weights: Array) -> None:
        self._design, self._Y, self._weights = design, Y, weights
        self._offsets = _typical_row(Y, weights) * design.intercept

    def solve(
        self,
        target: int,
        alpha: float,
        settings: LinearSettings,
        start: Array | None,
        *,
        positive: bool,
        l1: float = 0.0,
    ) -> Fit:
        y, penalty = each(np.take, self._Y, target, axis=1), Penalty(2 * alpha, l1, positive)
        settings = replace(settings, tol=max(settings.tol, EXACT), exact=True)
        data = self._design, y, self._offsets[target], self._weights
        return by_newton(*data, penalty, settings, start if penalty != Penalty() else None)


def least_squares_of(design: Design, Y: Array, weights: Array) -> LeastSquaresSolver | _TooWide:
    if isinstance(design, PartitionedDesign) and design.width - 1 > MOST_COLUMNS:
        return _TooWide(design, Y, weights)
    return factors_of(design, Y, weights)
