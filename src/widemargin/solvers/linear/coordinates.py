"""Dual coordinate descent: on wide data such as text, the fastest start for an L2-penalised SVM.

Each step maximises the dual over one row's beta (Hsieh et al. 2008). The free intercept asks for
sum(beta) = 0, which is met by the method of multipliers, with one update a pass.
"""

from collections.abc import Iterator

import numpy as np

from widemargin.compute.jit import compiled
from widemargin.compute.memory import Array
from widemargin.compute.products import add_row, row_dot
from widemargin.compute.rows import Rows
from widemargin.compute.stored_design import StoredDesign
from widemargin.solvers.linear.losses import Tube

_TARGET, _LOW, _HIGH, _SOFTNESS, _CURVATURE, _BETA = range(6)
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
    for i in order:
        row = table[i]
        curvature = row[_CURVATURE] + pull
        residual = row[_TARGET] - row_dot(rows, picked[i], centre, w) + curvature * row[_BETA]
        beyond = max(residual - epsilon, 0.0) + min(residual + epsilon, 0.0)
        new = min(max(beyond / (curvature + row[_SOFTNESS]), row[_LOW]), row[_HIGH])
        change, row[_BETA] = new - row[_BETA], new
        if change != 0:
            add_row(rows, picked[i], centre, change / l2, False, w)
            w[rows.width] += pull * change
            gain += change * change * (curvature + row[_SOFTNESS])
    return gain


def passes(design: StoredDesign, loss: Tube, l2: float) -> Iterator[tuple[Array, Array, float]]:
    """W, beta and the dual's gain after each pass. The arrays change with the next."""
    table, W = np.zeros((design.height, 6)), np.zeros((design.width, 1))
    table[:, :_SOFTNESS] = np.hstack([loss.target, loss.low, loss.high])
    if loss.stiffness is not None:
        table[:, _SOFTNESS] = 1 / (loss.stiffness[:, 0] + 1e-300)
    table[:, _CURVATURE] = design.squared_norms() / l2 + 1e-300
    counted, shuffle = np.flatnonzero(loss.weights), np.random.default_rng(0).permutation
    pull = float(_PULL * table[counted, _CURVATURE].mean() * design.intercept)
    while True:
        gain = _sweep(*design.as_rows(), shuffle(counted), table, W[:, 0], l2, loss.epsilon, pull)
        yield W, table[:, _BETA:], gain / 2
        W[-1] += pull * table[:, _BETA].sum()
