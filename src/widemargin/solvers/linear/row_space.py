"""A problem of few rows and very many columns, as a square one.

Under an L2 penalty w is a sum of rows, w = X'a. If X X' = L L', then X w = L v and |w| = |v| for
v = L'a. So L can stand in for X.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array
from widemargin.native.rows import Rows
from widemargin.solvers.linear.problem import LinearProblem

_COLUMNS_A_ROW, _MOST_ROWS = 8, 2000
_PRODUCTS = 40  # that a solver would typically take on X itself
_WORTH_IT = 3e5  # nanoseconds for a product; below this, Python's share decides
_OWN_SHARE = 1e-2  # of a row's squared length, that the rows before it must leave unexplained
_LIGHTEST = 1e-14  # of the penalty, against a typical row's weighted squared length


def _quick_factor(design: StoredDesign) -> Array | None:
    """From float32 products, in half the time, if no row is nearly a sum of others."""
    gram = design.row_products_in(np.float32)
    if not 1e-25 < gram.diagonal().min() <= gram.diagonal().max() < 1e35:
        return None
    upper, failed = dpotrf(gram)
    return None if failed or (upper.diagonal() ** 2 < _OWN_SHARE * gram.diagonal()).any() else upper


def _factor(design: StoredDesign, problem: LinearProblem) -> Array | None:
    gram, loss, size = design.row_products.copy(), problem.loss, design.height
    typical = np.median(gram.diagonal())
    # Rounding would hide so light a penalty from L's Hessian. Coordinate descent needs none.
    if loss.is_tube and problem.penalty.l2 < _LIGHTEST * typical * loss.total_weight / size:
        return None
    # The ridge allows equal rows. What it costs in accuracy, later steps on X take back.
    # Each row has its own, or one huge row would drown the others.
    gram[np.diag_indices(size)] += 2e-16 * size * np.maximum(gram.diagonal(), typical)
    upper, failed = dpotrf(gram.T, overwrite_a=True)
    return None if failed else upper


@dataclass(frozen=True)
class RowSpace:
    problem: LinearProblem  # with L for X
    _design: StoredDesign
    _L: Array

    @classmethod
    def of(cls, problem: LinearProblem) -> "RowSpace | None":
        """None if it does not apply, or would not pay."""
        design, penalty = problem.design, problem.penalty
        if not isinstance(design, StoredDesign) or penalty.has_kinks or not penalty.l2:
            return None
        size, product = design.height, design.product_cost(problem.loss.outputs)
        if size > min(_MOST_ROWS, design.width // _COLUMNS_A_ROW) or product < _WORTH_IT:
            return None
        if size * design.width * (2 + 0.02 * size) > _PRODUCTS * product:
            return None
        # An SVM's problems for each class share one float64 X X', and least squares needs it.
        upper = None if problem.loss.is_tube else _quick_factor(design)
        if upper is None and (upper := _factor(design, problem)) is None:
            return None
        L = np.ascontiguousarray(upper.T)
        square = StoredDesign(Rows.of(L), np.zeros(size), design.team, intercept=design.intercept)
        return cls(replace(problem, design=square), design, L)

    def to_columns(self, V: Array) -> Array:
        """The coefficients of X that match these of L."""
        W = self._design.transposed_times(solve_triangular(self._L.T, V[:-1], check_finite=False))
        W[-1] = V[-1]
        return W
