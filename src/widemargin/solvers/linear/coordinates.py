"""Dual coordinate descent: on wide data such as text, the fastest start for an L2-penalised SVM.

Each step maximises the dual over one row's beta (Hsieh et al. 2008). The free intercept asks for
sum(beta) = 0, which is met by the method of multipliers, with one update a pass.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from widemargin.backends.cpu.products import add_row, row_dot
from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, span
from widemargin.native.simd import prefetch
from widemargin.solvers.linear.losses import Loss, Tube

_TARGET, _LOW, _HIGH, _SOFTNESS, _CURVATURE, _BETA, _REST = range(7)
_TURNS = 4  # every row is visited once in so many passes
_IN_CACHE = 150_000  # nanoseconds for a product
_PULL = 0.05  # as a share of a typical row's squared length


@compiled
def _sweep(
    rows: Rows,
    picked: Array,
    centre: Array,
    order: Array,
    table: Array,
    w: Array,
    l2: float,
    epsilon: float,
    pull: float,
) -> float:
    """Returns twice the gain. `pull` is how far the intercept follows sum(beta)."""
    gain = 0.0
    for place, i in enumerate(order):
        if len(rows.starts):  # the order is random, so the hardware cannot guess the next row
            start, stop = span(rows, picked[order[min(place + 2, len(order) - 1)]])
            for entry in range(start, min(stop, start + 64), 8):
                prefetch(rows.values, entry)
                prefetch(rows.columns, entry)
        row = table[i]
        curvature = row[_CURVATURE] + pull
        residual = row[_TARGET] - row_dot(rows, picked[i], centre, w) + curvature * row[_BETA]
        beyond = max(residual - epsilon, 0.0) + min(residual + epsilon, 0.0)
        new = min(max(beyond / (curvature + row[_SOFTNESS]), row[_LOW]), row[_HIGH])
        change, row[_BETA] = new - row[_BETA], new
        row[_REST] = 0 if change else row[_REST] + 1
        if change != 0:
            add_row(rows, picked[i], centre, change / l2, False, w)
            w[rows.width] += pull * change
            gain += change * change * (curvature + row[_SOFTNESS])
    return gain


def is_gentle(design: StoredDesign, loss: Loss, l2: float) -> bool:
    """Whether C is so small that a few passes will do, on rows so few that they are in cache."""
    if not loss.has_kinks or design.product_cost() > _IN_CACHE:
        return False
    return bool(np.mean(loss.weights[:, 0] * design.squared_norms()) < l2 / 2)


def passes(design: StoredDesign, loss: Tube, l2: float) -> Iterator[tuple[Array, Array, float]]:
    """W, beta and the dual's gain after each pass. The arrays change with the next."""
    table, W = np.zeros((design.height, 7)), np.zeros((design.width, 1))
    table[:, :_SOFTNESS] = np.hstack([loss.target, loss.low, loss.high])
    if loss.stiffness is not None:
        table[:, _SOFTNESS] = 1 / (loss.stiffness[:, 0] + 1e-300)
    table[:, _CURVATURE] = design.squared_norms() / l2 + 1e-300
    counted, shuffle = np.flatnonzero(loss.weights), np.random.default_rng(0).permutation
    pull = float(_PULL * table[counted, _CURVATURE].mean() * design.intercept)
    excess, haste = 0.0, 1.0
    for turn in itertools.count():
        # A row that has twice stayed at its bound is likely to go on doing so.
        due = counted if turn % _TURNS == 0 else counted[table[counted, _REST] < 2]
        gain = _sweep(*design.as_rows(), shuffle(due), table, W[:, 0], l2, loss.epsilon, pull)
        yield W, table[:, _BETA:_REST], gain / 2
        # While every row is at a bound, none answers the intercept, and it must hurry on.
        before, excess = excess, table[:, _BETA].sum()
        haste = min(2 * haste, 1e6) if abs(excess - before) < 0.01 * abs(excess) else 1.0
        W[-1] += haste * pull * excess
