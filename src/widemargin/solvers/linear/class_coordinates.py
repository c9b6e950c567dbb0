"""Dual coordinate descent for Crammer and Singer's loss, with momentum from pass to pass.

Each step maximises the dual over all of one row's betas (Keerthi et al. 2008), with the classes
side by side in vector registers. The intercepts are found as in `coordinates.py`.
"""

import itertools
import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from widemargin.backends.cpu.products import row_square
from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.jit import compiled, inlined
from widemargin.native.memory import Array, aligned_zeros
from widemargin.native.rows import Rows, span
from widemargin.native.simd import (
    REGISTER_BYTES,
    at,
    fma,
    load,
    prefetch,
    register_lanes,
    store,
    zeros,
)
from widemargin.solvers.linear.coordinates import intercept_pull, visiting_order
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.losses.crammer_singer import CrammerSinger, next_beta

_TURNS = 8  # every row is visited once in so many passes
_DRAG = 1.5  # the momentum falls short of 1 by this much, over the root of the passes made


@inlined
def _entry(rows: Rows, centre: Array, entry: int, start: int) -> tuple[int, float]:
    """Its column, and its value in X - centre."""
    if len(rows.starts):
        return at(rows.columns, entry), np.float64(at(rows.values, entry))
    return entry - start, at(rows.values, entry) - at(centre, entry - start)


@inlined
def _score(rows: Rows, row: int, centre: Array, W: Array, out: Array) -> None:
    """out = A[row] @ W."""
    (start, stop), stride = span(rows, row), W.shape[1]
    for k in range(0, stride, register_lanes(W)):
        a, b, c, d = load(W, rows.width * stride + k), zeros(W), zeros(W), zeros(W)
        for entry in range(start, stop):  # four sums hide each other's latency
            column, value = _entry(rows, centre, entry, start)
            a, b, c, d = b, c, d, fma(load(W, column * stride + k), value, a)
        store(out, k, (a + b) + (c + d))


@inlined
def _add(rows: Rows, row: int, centre: Array, factors: Array, W: Array) -> None:
    """W[:-1] += the outer product of A[row, :-1] and `factors`, of which most are zero."""
    (start, stop), stride, step = span(rows, row), W.shape[1], register_lanes(W)
    for k in range(0, stride, step):
        moves = False
        for lane in range(k, k + step):
            moves |= factors[lane] != 0
        if moves:
            lanes = load(factors, k)
            for entry in range(start, stop):
                column, value = _entry(rows, centre, entry, start)
                store(W, column * stride + k, fma(lanes, value, load(W, column * stride + k)))


@compiled
def _sweep(
    rows: Rows,
    picked: Array,
    centre: Array,
    order: Array,
    labels: Array,
    weights: Array,
    curvatures: Array,
    rests: Array,
    beta: Array,
    W: Array,
    l2: float,
    pull: float,
) -> float:
    """Returns twice the gain. `pull` is how far the intercepts follow the sums of beta."""
    scores, new, gain = np.zeros(W.shape[1]), np.zeros(W.shape[1]), 0.0
    for place, i in enumerate(order):
        # The order is random, so the hardware cannot guess the next row.
        start, stop = span(rows, picked[order[min(place + 1, len(order) - 1)]])
        for entry in range(start, min(stop, start + 256), 8):
            prefetch(rows.values, entry)
            prefetch(rows.columns, entry)
        _score(rows, picked[i], centre, W, scores)
        if curvatures[i] == 0:
            curvatures[i] = row_square(rows, picked[i], centre) / l2 + pull + 1e-150
        next_beta(scores, beta[i], labels[i], weights[i], curvatures[i], new)
        moved = 0.0
        for k in range(beta.shape[1]):
            change, beta[i, k] = new[k] - beta[i, k], new[k]
            new[k], moved = change / l2, moved + change * change
            W[rows.width, k] += pull * change
        rests[i] = 0 if moved else rests[i] + 1
        if moved:
            _add(rows, picked[i], centre, new, W)
            gain += moved * curvatures[i]
    return gain


@compiled
def _carry_on(values: Array, last: Array, momentum: float) -> Array:
    """Repeat a share of the move since `last`, which is updated. Returns the prior column sums."""
    sums = np.zeros(values.shape[1])
    for i in range(len(values)):
        for k in range(values.shape[1]):
            value = values[i, k]
            sums[k] += value
            values[i, k], last[i, k] = value + momentum * (value - last[i, k]), value
    return sums


def class_passes(problem: LinearProblem) -> Iterator[tuple[Array, Array, float]]:
    """W, beta and the dual's gain after each pass. The arrays change with the next."""
    design, loss = cast(StoredDesign, problem.design), cast(CrammerSinger, problem.loss)
    lanes, weights = REGISTER_BYTES // 8, loss.weights[:, 0]
    padded = aligned_zeros(design.width, -(-loss.outputs // lanes) * lanes)
    W, beta, rests = padded[:, : loss.outputs], loss.zeros(), np.zeros(design.height, np.int64)
    counted, pull = np.flatnonzero(weights), intercept_pull(problem)
    state = loss.labels, weights, np.zeros(design.height), rests, beta, padded, problem.penalty.l2
    last_beta, last_W, last_sums = beta.copy(), padded[:-1].copy(), np.zeros(loss.outputs)
    rows, picked, centre = design.as_rows()
    for turn in itertools.count():
        order = visiting_order(counted, rests, turn, _TURNS)
        yield W, beta, _sweep(rows, picked, centre, order, *state, pull) / 2
        # W is linear in beta, so both move alike. The next pass brings beta back within bounds.
        momentum = max(1 - _DRAG / math.sqrt(turn + 1), 0.0)
        sums = _carry_on(beta, last_beta, momentum)
        _carry_on(padded[:-1], last_W, momentum)
        W[-1] += pull * (sums + momentum * (sums - last_sums))
        last_sums = sums
