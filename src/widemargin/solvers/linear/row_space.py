"""A problem of few rows and very many columns, as a square one.

Under an L2 penalty w is a sum of rows, w = X'a. If X X' = L L', then X w = L v and |w| = |v| for
v = L'a. So L can stand in for X.
"""

from dataclasses import dataclass, replace
from typing import cast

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
_LIGHTEST = 1e-14  # of the penalty, against a typical row's weighted squared length


@dataclass(frozen=True)
class RowSpace:
    problem: LinearProblem  # with L for X
    _design: StoredDesign
    _L: Array

    @staticmethod
    def cost(problem: LinearProblem) -> float:
        """Of X X', in products with X. It is zero if L cannot stand in for X, or would not pay."""
        design, penalty = problem.design, problem.penalty
        if not isinstance(design, StoredDesign) or penalty.has_kinks or not penalty.l2:
            return 0.0
        size, product = design.height, design.product_cost(problem.loss.outputs)
        if size > min(_MOST_ROWS, design.width // _COLUMNS_A_ROW) or product < _WORTH_IT:
            return 0.0
        products = size * design.width * (2 + 0.02 * size) / product
        return products * (products <= _PRODUCTS)

    @classmethod
    def of(cls, problem: LinearProblem) -> "RowSpace | None":
        if not cls.cost(problem):
            return None
        design, penalty = cast(StoredDesign, problem.design), problem.penalty
        size = design.height
        gram, loss = design.row_products.copy(), problem.loss
        typical = np.median(gram.diagonal())
        # Rounding would hide so light a penalty from L's Hessian. Coordinate descent needs none.
        if loss.is_tube and penalty.l2 < _LIGHTEST * typical * loss.total_weight / size:
            return None
        # The ridge allows equal rows. What it costs in accuracy, later steps on X take back.
        # Each row has its own, or one huge row would drown the others.
        gram[np.diag_indices(size)] += 2e-16 * size * np.maximum(gram.diagonal(), typical)
        upper, failed = dpotrf(gram.T, overwrite_a=True)
        if failed:
            return None
        L = np.ascontiguousarray(upper.T)
        square = StoredDesign(Rows.of(L), np.zeros(size), design.team, intercept=design.intercept)
        return cls(replace(problem, design=square), design, L)

    def to_columns(self, V: Array) -> Array:
        """The coefficients of X that match these of L."""
        W = self._design.transposed_times(solve_triangular(self._L.T, V[:-1], check_finite=False))
        W[-1] = V[-1]
        return W
