"""Dual coordinate descent for the logistic loss (Yu et al. 2011), on nearly orthogonal rows.

Such rows hardly affect each other, so four take their steps at once, which reads memory faster.
On other rows this may diverge. The intercept is found as in `coordinates.py`.
"""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from widemargin.backends.cpu.products import dense_times, dense_transposed_times, row_square
from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.jit import compiled, helper
from widemargin.native.memory import Array
from widemargin.native.rows import Rows
from widemargin.solvers.linear.coordinates import intercept_pull
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.losses.cross_entropy import LogisticLoss

_FEWEST_ROWS = 100  # with fewer, X X' costs no more than a few passes
_WORTH_IT = 3e5  # nanoseconds for a product; below this, Python's share decides
_SAMPLE = 16
_MOST_OVERLAP = 0.2  # the sum of a row's squared cosines with all the others


@helper
def _wrong_chance(margin: float, rise: float) -> float:
    """The p for which p = 1 / (1 + exp(margin + rise * p))."""
    flipped = margin + rise / 2 < 0  # then p is above a half, and 1 - p solves a like equation
    margin = -margin - rise if flipped else margin
    # From below, Newton's steps for the exponent never overshoot.
    exponent, chance = max(margin, 0.0), 0.0
    for _ in range(1000):
        chance = 1 / (1 + math.exp(exponent))
        step = (margin + rise * chance - exponent) / (1 + rise * chance * (1 - chance))
        exponent += step
        if not step > 1e-13 * exponent:
            break
    return 1 - chance if flipped else chance


@compiled
def _sweep(
    rows: Rows,
    picked: Array,
    centre: Array,
    order: Array,
    bounds: Array,
    curvatures: Array,
    beta: Array,
    W: Array,
    l2: float,
    pull: float,
) -> float:
    """Returns at most twice the gain. W is a row."""
    gain, scores, moves = 0.0, np.empty((4, 1)), np.empty((4, 1))
    for first in range(0, len(order), 4):
        four = order[first : first + 4]
        sources, intercept = picked[four], W[0, -1]
        dense_times(rows, sources, centre, W, scores)
        for k, i in enumerate(four):
            if curvatures[i] == 0:
                curvatures[i] = row_square(rows, sources[k], centre) / l2 + pull + 1e-300
            bound, curvature = bounds[i, 0], curvatures[i]
            margin = np.sign(bound) * (scores[k, 0] - curvature * beta[i, 0])
            new = bound * _wrong_chance(margin, curvature * abs(bound))
            change, beta[i, 0] = new - beta[i, 0], new
            moves[k, 0], intercept = change / l2, intercept + pull * change
            gain += change * change * (curvature + 4 / abs(bound))
        dense_transposed_times(rows, sources, centre, moves[: len(four)], False, W)
        W[0, -1] = intercept
    return gain


def has_unrelated_rows(problem: LinearProblem) -> bool:
    """Whether it is a binary logistic regression on many long, dense, nearly orthogonal rows."""
    design, loss, penalty = problem.design, problem.loss, problem.penalty
    if not (isinstance(loss, LogisticLoss) and isinstance(design, StoredDesign)):
        return False
    if design.as_rows()[0].is_sparse or penalty.has_kinks or not penalty.l2:
        return False
    counted = np.flatnonzero(loss.weights > 0)
    if not _FEWEST_ROWS <= len(counted) <= design.width * _MOST_OVERLAP:
        return False
    if design.product_cost() < _WORTH_IT:
        return False
    K = design.take_rows(counted[:: len(counted) // _SAMPLE][:_SAMPLE]).row_products
    if design.intercept:  # the differences of pairs of rows are free of the mean
        K = K[::2, ::2] + K[1::2, 1::2] - K[::2, 1::2] - K[1::2, ::2]
    lengths = np.sqrt(np.abs(K.diagonal())) + 1e-150
    cosines = (K / lengths / lengths[:, None])[np.triu_indices(len(K), 1)]
    return bool(len(counted) * np.mean(cosines**2) < _MOST_OVERLAP)


def logistic_passes(problem: LinearProblem) -> Iterator[tuple[Array, Array, float]]:
    """W, beta and the dual's gain after each pass, for dense rows centred on their mean."""
    design, loss = cast(StoredDesign, problem.design), cast(LogisticLoss, problem.loss)
    W, beta, counted = np.zeros((1, design.width)), loss.zeros(), np.flatnonzero(loss.weights)
    # Centring leaves sum(beta) with no curvature, and this gives it that of any other direction.
    pull, shuffle = intercept_pull(problem, 1 / len(counted)), np.random.default_rng(0).permutation
    state = loss.bounds, np.zeros(design.height), beta, W, problem.penalty.l2, pull
    rows, picked, centre = design.as_rows()
    while True:
        yield W.T, beta, _sweep(rows, picked, centre, shuffle(counted), *state) / 2
        # With a small C, it is the loss's curvature that says how beta answers the intercept.
        excess, bend = beta.sum(), loss.curvature(beta).spread.sum()
        W[0, -1] += (pull + design.intercept / (max(bend, abs(excess)) + 1e-300)) * excess
