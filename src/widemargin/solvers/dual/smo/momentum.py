"""Momentum for SMO, whose steps zigzag along a valley when many variables are free.

Every so often all the variables go on in the direction that they have lately taken, as in
Nesterov's method. The slopes then change as they did before, so this reads almost no rows of K.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.backends.tiles.on_demand import OnDemand, slot_of
from widemargin.native.jit import helper, inlined
from widemargin.native.memory import Array
from widemargin.native.simd import fma, load, register_lanes, store
from widemargin.solvers.dual.smo.passes import CHANGE, EARLIER, SLOPE, mark, moved
from widemargin.solvers.dual.state import BETA, GROUP, HIGH, LOW

_MOMENTUM = 0.9  # the most of their last moves that the variables repeat
_PAST_MINIMUM = 1.6  # times the best share of those moves; below 2, that still gains


class Trail(NamedTuple):
    """The variables that have moved since the slopes were as in the row `EARLIER`."""

    movers: Array  # one more entry counts them
    origins: Array  # each variable's value then; NaN if it is no mover
    moves: Array  # how far each mover has come, in their order


@inlined
def note(trail: Trail, box: Array, k: int) -> None:
    if math.isnan(trail.origins[k]):
        trail.origins[k], trail.movers[trail.movers[-1]] = box[BETA, k], k
        trail.movers[-1] += 1


@helper
def _add_to_change(K: Array, work: Array, row: int, factor: float) -> None:
    width = K.shape[1]
    for k in range(0, width, register_lanes(K)):
        place = CHANGE * width + k
        store(work, place, fma(load(K, row * width + k), factor, load(work, place)))


@helper
def _last_moves(work: Array, box: Array, trail: Trail) -> int:
    """Find the moves and the change in the slopes, and start a new trail from here.

    Returns how many variables would pass a bound if they went on.
    """
    width, count, blocked = work.shape[1], 0, 0
    for k in range(0, width, register_lanes(work)):
        store(work, CHANGE * width + k, load(work, k) - load(work, EARLIER * width + k))
        store(work, EARLIER * width + k, load(work, k))
    for k in trail.movers[: trail.movers[-1]]:
        beta = box[BETA, k]
        move = trail.moves[count] = beta - trail.origins[k]
        trail.movers[count], trail.origins[k] = k, beta if move else np.nan
        count += move != 0
        blocked += not box[LOW, k] <= beta + _MOMENTUM * move <= box[HIGH, k]
    trail.movers[-1] = count
    return blocked


@helper
def _keep_in_box(
    K: Array, lazy: OnDemand | None, work: Array, box: Array, trail: Trail, unit: float
) -> bool:
    """Cut the moves short at the bounds. In each group, one other variable makes up the sum."""
    movers, moves = trail.movers[: trail.movers[-1]], trail.moves
    first = second = 0.0  # what each group's moves lack of a zero sum
    for place, k in enumerate(movers):
        low, high = box[LOW, k] - box[BETA, k], box[HIGH, k] - box[BETA, k]
        move = min(max(moves[place], low / _MOMENTUM), high / _MOMENTUM)
        if move != moves[place]:
            _add_to_change(K, work, slot_of(lazy, k), (moves[place] - move) / unit)
        moves[place] = move
        first, second = first - move * (1 - box[GROUP, k]), second - move * box[GROUP, k]
    for group, lack in enumerate((first, second)):
        if lack == 0:
            continue
        best, keenest = -1, -np.inf  # the mover whose slope has most turned towards the lack
        for place, k in enumerate(movers):
            fits = box[LOW, k] < box[BETA, k] + _MOMENTUM * (moves[place] + lack) < box[HIGH, k]
            if work[CHANGE, k] * lack > keenest and fits and box[GROUP, k] == group:
                best, keenest = place, work[CHANGE, k] * lack
        if best < 0:
            return False
        moves[best] += lack
        _add_to_change(K, work, slot_of(lazy, movers[best]), -lack / unit)
    return True


@helper
def _go_on(work: Array, box: Array, trail: Trail, kink: float) -> None:
    """Repeat a share of the moves, if that gains. The objective along them is a parabola."""
    movers, width = trail.movers[: trail.movers[-1]], work.shape[1]
    slope = curvature = 0.0
    for place, k in enumerate(movers):
        slope += trail.moves[place] * work[SLOPE, k]
        curvature -= trail.moves[place] * work[CHANGE, k]
    if not (slope > 0 and curvature > 0):
        return
    share = min(_MOMENTUM, _PAST_MINIMUM * slope / curvature)
    for place, k in enumerate(movers):
        step = share * trail.moves[place]
        box[BETA, k] = moved(box[BETA, k], step, box[HIGH if step > 0 else LOW, k])
        mark(work, box, k, kink)
    for k in range(0, width, register_lanes(work)):
        store(work, k, fma(load(work, CHANGE * width + k), share, load(work, k)))


@helper
def carry_on(
    K: Array,
    lazy: OnDemand | None,
    work: Array,
    box: Array,
    trail: Trail,
    steps: int,
    unit: float,
    kink: float,
) -> None:
    """After so many steps. While most of them still run into bounds, there is no zigzag."""
    if 2 * _last_moves(work, box, trail) <= steps and _keep_in_box(K, lazy, work, box, trail, unit):
        _go_on(work, box, trail, kink)
