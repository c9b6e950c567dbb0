"""Dual coordinate descent: on wide data such as text, the fastest start for an L2-penalised SVM.

Each step maximises the dual over one row's beta (Hsieh et al. 2008). The free intercept asks for
sum(beta) = 0, which is met by the method of multipliers, with one update a pass.
"""

import itertools
from collections.abc import Iterator
from typing import cast

import numpy as np

from widemargin.backends.cpu.products import add_row, row_dot, row_square
from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, span
from widemargin.native.simd import prefetch
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.losses.tube import Tube

_TARGET, _LOW, _HIGH, _SOFTNESS, _CURVATURE, _BETA = range(6)
_TURNS = 4  # every row is visited once in so many passes
_IN_CACHE = 150_000  # nanoseconds for a product
_PULL = 0.05  # as a share of a typical row's squared length


@compiled
def visiting_order(counted: Array, rests: Array, turn: int, turns: int) -> Array:
    """Shuffled rows. One that has twice stayed where it was is due only once in `turns`."""
    order, count = np.empty_like(counted), 0
    for row in counted:
        order[count] = row
        count += (rests[row] < 2) | (turn % turns == 0)
    state = np.uint64(turn + 1) * np.uint64(0x9E3779B97F4A7C15)
    for last in range(count - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (state >> np.uint64(32)) * np.uint64(last + 1) >> np.uint64(32)
        order[last], order[other] = order[other], order[last]
    return order[:count]


def intercept_pull(problem: LinearProblem, share: float = _PULL) -> float:
    """How far the intercept follows sum(beta)."""
    typical = np.square(problem.column_sizes[:-1]).sum() / problem.loss.total_weight
    return float(share * (typical / problem.penalty.l2 + 1e-150) * problem.design.intercept)


@compiled
def _sweep(
    rows: Rows,
    picked: Array,
    centre: Array,
    order: Array,
    table: Array,
    rests: Array,
    w: Array,
    l2: float,
    epsilon: float,
    pull: float,
) -> float:
    """Returns twice the gain."""
    gain = 0.0
    for place, i in enumerate(order):
        # The order is random, so the hardware cannot guess the next row.
        start, stop = span(rows, picked[order[min(place + 2, len(order) - 1)]])
        for entry in range(start, min(stop, start + 64), 8):
            prefetch(rows.values, entry)
            prefetch(rows.columns, entry)
        row, score = table[i], row_dot(rows, picked[i], centre, w)
        if row[_CURVATURE] == 0:  # the first visit, which has just brought the row into cache
            row[_CURVATURE] = row_square(rows, picked[i], centre) / l2 + pull + 1e-300
        curvature = row[_CURVATURE]
        residual = row[_TARGET] - score + curvature * row[_BETA]
        beyond = max(residual - epsilon, 0.0) + min(residual + epsilon, 0.0)
        new = min(max(beyond / (curvature + row[_SOFTNESS]), row[_LOW]), row[_HIGH])
        change, row[_BETA] = new - row[_BETA], new
        rests[i] = 0 if change else rests[i] + 1
        if change != 0:
            add_row(rows, picked[i], centre, change / l2, False, w)
            w[rows.width] += pull * change
            gain += change * change * (curvature + row[_SOFTNESS])
    return gain


def is_gentle(problem: LinearProblem) -> bool:
    """Whether C is so small that a few passes will do, on rows so few that they are in cache."""
    if not problem.loss.has_kinks or problem.design.product_cost() > _IN_CACHE:
        return False
    squares = np.square(problem.column_sizes[:-1]).sum()
    return bool(squares / problem.design.height < problem.penalty.l2 / 2)


def passes(problem: LinearProblem) -> Iterator[tuple[Array, Array, float]]:
    """W, beta and the dual's gain after each pass. The arrays change with the next."""
    design, loss = cast(StoredDesign, problem.design), cast(Tube, problem.loss)
    table, W = np.zeros((design.height, 6)), np.zeros((design.width, 1))
    for place, column in enumerate([loss.target, loss.low, loss.high]):
        table[:, place] = column[:, 0]
    if loss.stiffness is not None:
        table[:, _SOFTNESS] = 1 / (loss.stiffness[:, 0] + 1e-300)
    counted, rests = np.flatnonzero(loss.weights > 0), np.zeros(design.height, np.int64)
    pull, excess, haste = intercept_pull(problem), 0.0, 1.0
    state = table, rests, W[:, 0], problem.penalty.l2, loss.epsilon, pull
    rows, picked, centre = design.as_rows()
    for turn in itertools.count():
        gain = _sweep(rows, picked, centre, visiting_order(counted, rests, turn, _TURNS), *state)
        yield W, table[:, _BETA:], gain / 2
        # While every row is at a bound, none answers the intercept, and it must hurry on.
        before, excess = excess, table[:, _BETA].sum()
        haste = min(2 * haste, 1e6) if abs(excess - before) < 0.01 * abs(excess) else 1.0
        W[-1] += haste * pull * excess
