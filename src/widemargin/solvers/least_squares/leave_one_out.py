"""Each row's error in a ridge regression of all the other rows, for many alphas at once.

That is its residual over 1 - h, where h is its leverage. One decomposition of the smaller side
of X gives both for every alpha.
"""

import numpy as np
import scipy.linalg

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array
from widemargin.solvers.least_squares.columns import Columns
from widemargin.solvers.least_squares.solver import LeastSquaresSolver

MOST_SIDE = 15_000  # the square then takes 1.8 GB, and its decomposition several times that


def left_out_errors(design: StoredDesign, Y: Array, weights: Array, alphas: Array) -> Array:
    """Rows x targets x alphas, for weights and alphas above zero."""
    solver = LeastSquaresSolver(design, Y, weights)
    by_side = _by_columns if design.height > design.width else _by_rows
    return np.asarray(by_side(solver, alphas) / np.sqrt(weights)[:, None, None])


def _by_columns(solver: LeastSquaresSolver, alphas: Array) -> Array:
    design, weights, few = solver.design, solver.weights, solver.condensed()
    left, values, right = scipy.linalg.svd(few.X, full_matrices=False)
    inverses = 1 / (values[:, None] ** 2 + alphas)
    pulls = values[:, None] * (left.T @ few.Y)
    slopes = (pulls[:, :, None] * inverses[:, None]).reshape(len(values), -1)
    Y, means = solver.centred_targets()[0], few.x_means - design.centre
    out = np.empty((*Y.shape, len(alphas)))
    own = weights / weights.sum() * design.intercept  # the leverage that the intercept gives

    def work(part: slice) -> None:
        for span, block in design.blocks(part, weights):
            Z = (block[:, :-1] - np.outer(block[:, -1], means)) @ right.T
            residuals = Y[span, :, None] - (Z @ slopes).reshape(out[span].shape)
            free = 1 - own[span, None] - np.square(Z) @ inverses
            out[span] = residuals / np.maximum(free, 1e-16)[:, None]

    design.over_parts(work, 0.05 * design.height * design.width**2)
    return out


def _by_rows(solver: LeastSquaresSolver, alphas: Array) -> Array:
    """With G = (B B' + alpha I)^-1 on the centred vectors, a row's error is (G y)[i] / G[i, i]."""
    design, size = solver.design, solver.design.height
    columns = Columns.of(design, solver.weights)[0]
    transposed = StoredDesign(columns.stored, np.zeros(size), design.team, intercept=False)
    K, unit = transposed.gram(np.ones(transposed.height))[:-1, :-1], columns.unit
    if design.intercept:
        # A reflection turns the column of ones into the first axis, which is then left out.
        normal = unit + np.eye(1, size)[0]
        normal *= np.sqrt(2 / (normal @ normal))
        for _ in range(2):
            K = (K - np.outer(normal, normal @ K)).T
        values, vectors = scipy.linalg.eigh(K[1:, 1:], driver="evd")
        vectors = np.pad(vectors, ((1, 0), (0, 0)))
        vectors -= np.outer(normal, normal @ vectors)
    else:
        values, vectors = scipy.linalg.eigh(K, driver="evd")
    inverses = 1 / (np.maximum(values, 0)[:, None] + alphas)
    turned = vectors.T @ solver.centred_targets()[0]
    duals = np.tensordot(vectors, turned[:, :, None] * inverses[:, None], 1)
    return np.asarray(duals / (np.square(vectors) @ inverses)[:, None])
