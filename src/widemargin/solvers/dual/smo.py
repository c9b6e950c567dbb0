"""Sequential minimal optimisation on a stored block of the kernel matrix.

Each step moves the variable that is keenest to rise against the partner that gains most
(Fan, Chen and Lin 2005, second-order selection), in two vector passes over the block.
"""

import numpy as np

from widemargin.backends.cpu.on_demand import OnDemand, compute_row
from widemargin.native.jit import compiled, helper, inlined, runtime_int
from widemargin.native.memory import Array
from widemargin.native.simd import (
    ALIGNMENT,
    at,
    fma,
    full,
    is_single,
    lane_numbers,
    largest,
    load,
    maximum,
    register_lanes,
    rough_reciprocal,
    store,
    where,
)
from widemargin.solvers.dual.state import BETA, GRADIENT, GROUP, HIGH, LOW

_BARRED = 1e30  # added to the gradient of a variable that cannot move; finite, as inf - inf is NaN
# Between rows that are alike, a step goes up to this share past its own minimum. As in successive
# over-relaxation, that saves a tenth to a third of the steps. Any share below 1 still gains.
_OVERSHOOT, _FEW = 0.75, 32
# Rows of the work array. The last two are followed by the same for the second group.
_SLOPE, _HALF_DIAGONAL, _RISING, _FALLING = range(4)


@helper
def _mark(work: Array, box: Array, k: int) -> None:
    offset = 2 * int(box[GROUP, k])
    work[_RISING + offset, k] = 0.0 if box[BETA, k] < box[HIGH, k] else -_BARRED
    work[_FALLING + offset, k] = 0.0 if box[BETA, k] > box[LOW, k] else _BARRED


@helper
def _update(K: Array, work: Array, i: int, j: int, step: float, group: int) -> tuple[int, float]:
    """Take a step off the gradient, and find the group's variable that is keenest to rise."""
    width, rising = K.shape[1], (_RISING + 2 * group) * K.shape[1]
    best = full(load(K, 0), -_BARRED)
    position = place = lane_numbers(best)
    for k in range(0, width, register_lanes(K)):
        slope = fma(load(K, j * width + k) - load(K, i * width + k), step, load(work, k))
        store(work, k, slope)
        up = slope + load(work, rising + k)
        place, best = where(up > best, position, place), maximum(up, best)
        position = position + register_lanes(K)
    top = largest(best)
    return int(largest(where(top > best, -1, place))), top


@helper
def _partner(
    K: Array, work: Array, i: int, top: float, group: int, flat: float
) -> tuple[int, float]:
    """The variable whose fall gains most against i's rise, and the group's violation."""
    width, falling = K.shape[1], (_FALLING + 2 * group) * K.shape[1]
    best = widest = full(load(K, 0), 0)
    position = place = lane_numbers(best)
    own = at(work, _HALF_DIAGONAL * width + i)
    for k in range(0, width, register_lanes(K)):
        gap = maximum(top - (load(work, k) + load(work, falling + k)), 0)
        curvature = load(work, _HALF_DIAGONAL * width + k) + own - load(K, i * width + k)
        gain = gap * gap * rough_reciprocal(maximum(curvature, flat))
        place, best = where(gain > best, position, place), maximum(gain, best)
        position, widest = position + register_lanes(K), maximum(gap, widest)
    most = largest(best)  # if every gain has underflowed, `place` may be a lane of padding
    return int(largest(where(most > best, -1, place))), largest(widest) if most > 0 else 0.0


@helper
def moved(value: float, step: float, bound: float) -> float:
    """value + step, or exactly the bound if only rounding would keep them apart."""
    arrived = abs(bound - value) - abs(step) <= 4e-15 * max(abs(value), abs(step))
    return bound if arrived else value + step


@inlined
def _need(rows: OnDemand | None, i: int) -> None:
    if rows is None:  # decided when compiling
        return
    if not rows.ready[i]:
        compute_row(rows, i)


@compiled
def smo(
    K: Array, box: Array, groups: int, unit: float, aim: float, limit: int, rows: OnDemand | None
) -> tuple[int, bool]:
    """Step until the box's violation is at most `aim`, or `limit` times.

    Returns the number of steps and whether the aim was met. Changes the box's variables but not
    its gradient: a private copy is kept in K's precision, in units of `unit`. `rows`
    computes those of K, if they are not there yet.
    """
    size, width = K.shape
    memory = np.empty(6 * width + ALIGNMENT, K.dtype)
    first = -np.int64(memory.ctypes.data) % ALIGNMENT // memory.itemsize
    work = memory[first : first + 6 * width].reshape(6, width)
    flat, overshoot = 1e-30, _OVERSHOOT if size > _FEW else 0.0
    for k in range(width):
        work[_SLOPE, k] = max(-1e20, min(box[GRADIENT, k] / unit, 1e20)) if k < size else 0.0
        work[_HALF_DIAGONAL, k] = K[k, k] / 2 if k < size else 0.0
        work[_RISING, k] = work[_RISING + 2, k] = -_BARRED
        work[_FALLING, k] = work[_FALLING + 2, k] = _BARRED
        if k < size:
            _mark(work, box, k)
    i = j = steps = settled = group = runtime_int(0)
    step = 0.0
    while settled < groups:
        group = (group + 1) % groups
        i, top = _update(K, work, i, j, step / unit, group)
        step, settled = 0.0, settled + 1
        if not (top >= -_BARRED / 2 and 0 <= i < size):  # the second only after an overflow
            i = 0
            continue
        _need(rows, i)
        # Curvature below the rounding of K says nothing, and may be negative.
        floor = max(flat, abs(K[i, i]) * (1e-7 if is_single(K) else 4e-16))
        j, violation = _partner(K, work, i, top, group, floor / 2)
        if violation * unit <= aim:
            j = 0
            continue
        if steps == limit:
            return steps, False
        _need(rows, j)
        curvature = max(np.float64(K[i, i]) + K[j, j] - 2.0 * K[i, j], floor)
        alike = min(max(2.0 * K[i, j] / (np.float64(K[i, i]) + K[j, j] + flat), 0.0), 1.0)
        step = (1 + overshoot * alike * alike) * (top - work[_SLOPE, j]) * unit / curvature
        step = min(step, box[HIGH, i] - box[BETA, i], box[BETA, j] - box[LOW, j])
        box[BETA, i] = moved(box[BETA, i], step, box[HIGH, i])
        box[BETA, j] = moved(box[BETA, j], -step, box[LOW, j])
        _mark(work, box, i)
        _mark(work, box, j)
        steps, settled = steps + 1, 0
    return steps, True
