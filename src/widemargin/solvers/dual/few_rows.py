"""Solves a linear SVM of few rows and many columns with the kernel engine, which is then faster."""

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.design import Design
from widemargin.backends.precision import Grams
from widemargin.backends.supplied import StoredGram
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.dual.problem import DualProblem
from widemargin.solvers.dual.solver import Settings, solve
from widemargin.solvers.limits import Limits
from widemargin.solvers.linear.newton import LinearSettings, LinearSolution
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.losses.base import Loss
from widemargin.solvers.losses.tube import Tube

_MOST_ROWS, _ROWS_A_COLUMN = 2000, 5  # their kernel matrix takes 32 MB
_STEPS_PER_ROW = 30
_VIOLATION = 1e-2  # of the gap that is wanted


def solve_if_few(design: Design, loss: Loss, settings: LinearSettings) -> LinearSolution | None:
    """For the hinge loss, an intercept and |w|**2 / 2. None if Newton's method is needed."""
    few = design.height <= min(_MOST_ROWS, _ROWS_A_COLUMN * design.width)
    if not (few and isinstance(design, StoredDesign) and isinstance(loss, Tube)):
        return None
    if settings.limits.reached(1):
        return None
    rows = np.flatnonzero(loss.weights)
    gram = StoredGram(design.take_rows(rows).row_products, design.team)
    limits = Limits(_STEPS_PER_ROW * len(rows), settings.limits.deadline)
    found = solve(
        DualProblem(loss.target[rows, 0], loss.low[rows, 0], loss.high[rows, 0]),
        Grams(gram, gram, definite=True),
        Settings(_VIOLATION * settings.tol, limits, cache_bytes=0, closes_gap=False),
    )
    beta, problem = loss.zeros(), LinearProblem(design, loss, Penalty(l2=1.0))
    beta[rows, 0] = found.beta
    W = design.transposed_times(beta)
    W[-1] = found.levels[0]
    primal, (dual, violation) = problem.primal(W, design.times(W)), problem.dual(W, beta)
    proof = Certificate._of_one(primal, min(dual, primal), violation, 1, "optimal")
    if not proof.gap <= settings.tol:
        return None
    if settings.report is not None:
        settings.report(1.0)
    return LinearSolution(W, beta, proof)
