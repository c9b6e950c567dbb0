"""Sequential minimal optimisation on a stored block of the kernel matrix.

Each step moves the variable that is keenest to rise against the partner that gains most
(Fan, Chen and Lin 2005, second-order selection), in two vector passes over the block.
"""

import numpy as np

from widemargin.backends.cpu.on_demand import OnDemand, compute_rows, diagonal_of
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
    prefetch,
    register_lanes,
    rough_reciprocal,
    store,
    where,
)
from widemargin.solvers.dual.state import BETA, BEYOND, GRADIENT, GROUP, HIGH, LOW

LONGEST_BURST = 100_000_000  # variables visited by SMO between looks at the clock
_AHEAD = 256  # entries of a row of K that are prefetched
_BARRED = 1e30  # added to the gradient of a variable that cannot move; finite, as inf - inf is NaN
_STEEPEST = 1e20
# Between rows that are alike, a step goes up to this share past its own minimum. As in successive
# over-relaxation, that saves a tenth to a third of the steps. Any share below 1 still gains.
_OVERSHOOT, _FEW = 0.75, 32
# Rows of the work array. The last two are followed by the same for the second group.
_SLOPE, _HALF_DIAGONAL, _RISING, _FALLING = range(4)


@helper
def newton_steps(free: int, size: int) -> int:
    """How many steps on a block of this size cost as much as a Newton step on its free ones."""
    return int(float(free) ** 3 / (30 * (size + 200)))


@helper
def _mark(work: Array, box: Array, k: int, kink: float) -> None:
    """What is added to a slope as the variable rises and falls: `kink` if it must cross zero."""
    offset, beta, beyond = 2 * int(box[GROUP, k]), box[BETA, k], box[BEYOND, k]
    work[_RISING + offset, k] = 0.0 if beta < box[HIGH, k] else -kink if beyond > 0 else -_BARRED
    work[_FALLING + offset, k] = 0.0 if beta > box[LOW, k] else kink if beyond < 0 else _BARRED


@helper
def _turn_over(work: Array, box: Array, k: int, jump: float, unit: float) -> None:
    """Hold a variable at zero to the other side, where its gradient is larger by `jump`."""
    low, high, beyond = box[LOW, k], box[HIGH, k], box[BEYOND, k]
    box[LOW, k], box[HIGH, k], box[BEYOND, k] = min(beyond, 0.0), max(beyond, 0.0), low + high
    box[GRADIENT, k] += jump
    work[_SLOPE, k] += max(-_STEEPEST, min(jump / unit, _STEEPEST))


@helper
def _update(K: Array, work: Array, a: int, b: int, step: float, group: int) -> tuple[int, float]:
    """Take a step on rows a and b off the gradient, and find the group's keenest to rise."""
    width, rising = K.shape[1], (_RISING + 2 * group) * K.shape[1]
    best = full(load(K, 0), -_BARRED)
    position = place = lane_numbers(best)
    for k in range(0, width, register_lanes(K)):
        prefetch(K, b * width + k + _AHEAD)
        slope = fma(load(K, b * width + k) - load(K, a * width + k), step, load(work, k))
        store(work, k, slope)
        up = slope + load(work, rising + k)
        place, best = where(up > best, position, place), maximum(up, best)
        position = position + register_lanes(K)
    top = largest(best)
    return int(largest(where(top > best, -1, place))), top


@helper
def _partner(
    K: Array, work: Array, a: int, own: float, top: float, group: int, flat: float
) -> tuple[int, float]:
    """The variable whose fall gains most against the rise of row a's, and the group's violation."""
    width, falling = K.shape[1], (_FALLING + 2 * group) * K.shape[1]
    best = widest = full(load(K, 0), 0)
    position = place = lane_numbers(best)
    for k in range(0, width, register_lanes(K)):
        prefetch(K, a * width + k + _AHEAD)
        gap = maximum(top - (load(work, k) + load(work, falling + k)), 0)
        curvature = load(work, _HALF_DIAGONAL * width + k) + own - load(K, a * width + k)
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


@helper
def _guess(work: Array, slots: Array, first: int, group: int, level: float, chosen: int) -> int:
    """Among every third variable without a row, the worst violator other than the `chosen`."""
    rising, falling = work[_RISING + 2 * group], work[_FALLING + 2 * group]
    best, worst = chosen, -_BARRED / 2
    for k in range(first, len(slots) - 1, 3):
        slope = at(work, k) - level
        excess = max(slope + at(rising, k), -slope - at(falling, k))
        if excess > worst and at(slots, k) < 0 and k != chosen:
            best, worst = k, excess
    return best


@inlined
def _row(lazy: OnDemand | None, work: Array, i: int, group: int, level: float) -> int:
    """Where row i is in K, or -1. With a new row may come three that are likely to be needed."""
    if lazy is None:  # decided when compiling
        return i
    if lazy.slots[i] < 0:
        a = b = c = i
        for first in range(3 * lazy.in_fours):
            a, b, c = b, c, _guess(work, lazy.slots, first, group, level, i)
        compute_rows(lazy, (i, a, b, c))
    return int(lazy.slots[i])


@compiled
def smo(
    K: Array,
    box: Array,
    epsilon: float,
    groups: int,
    unit: float,
    aim: float,
    limit: int,
    lazy: OnDemand | None,
) -> tuple[int, bool]:
    """Step until the box's violation is at most `aim`, or `limit` times.

    Returns the number of steps and whether the aim was met. Changes the box's variables but not
    its gradient: a private copy is kept in K's precision, in units of `unit`. `lazy` computes
    the rows of K that are not there yet, and the steps end when it has no room for one.
    """
    size, width, kink = box.shape[1], K.shape[1], min(2 * epsilon / unit, 4 * _STEEPEST)
    memory = np.empty(6 * width + ALIGNMENT, K.dtype)
    first = -np.int64(memory.ctypes.data) % ALIGNMENT // memory.itemsize
    work = memory[first : first + 6 * width].reshape(6, width)
    flat, overshoot = 1e-30, _OVERSHOOT if size > _FEW else 0.0
    for k in range(width):
        work[_SLOPE, k], work[_HALF_DIAGONAL, k] = 0.0, diagonal_of(K, lazy, min(k, size - 1)) / 2
        work[_RISING, k] = work[_RISING + 2, k] = -_BARRED
        work[_FALLING, k] = work[_FALLING + 2, k] = _BARRED
        if k < size:
            work[_SLOPE, k] = max(-_STEEPEST, min(box[GRADIENT, k] / unit, _STEEPEST))
            _mark(work, box, k, kink)
    # The first pass takes a step of zero, which needs a row of finite values.
    steps = settled = group = runtime_int(0)
    step = level = 0.0
    a = b = max(_row(lazy, work, steps, group, level), 0)
    while settled < groups:
        group = (group + 1) % groups
        i, top = _update(K, work, a, b, step / unit, group)
        step, settled = 0.0, settled + 1
        if not (top >= -_BARRED / 2 and 0 <= i < size):  # the second only after an overflow
            continue
        a = _row(lazy, work, i, group, level)
        if a < 0:
            return steps, False
        # Curvature below the rounding of K says nothing, and may be negative.
        floor = max(flat, abs(K[a, i]) * (1e-7 if is_single(K) else 4e-16))
        j, violation = _partner(K, work, a, work[_HALF_DIAGONAL, i], top, group, floor / 2)
        if violation * unit <= aim:
            continue
        gap = top - (work[_SLOPE, j] + work[_FALLING + 2 * group, j])
        level = top - violation / 2
        b = _row(lazy, work, j, group, level)
        if steps == limit or b < 0:
            return steps, False
        if box[BETA, i] >= box[HIGH, i]:
            _turn_over(work, box, i, -2 * epsilon, unit)
        if box[BETA, j] <= box[LOW, j]:
            _turn_over(work, box, j, 2 * epsilon, unit)
        both = np.float64(K[a, i]) + K[b, j]
        alike = min(max(2.0 * K[a, j] / (both + flat), 0.0), 1.0)
        step = (1 + overshoot * alike * alike) * gap * unit / max(both - 2.0 * K[a, j], floor)
        step = min(step, box[HIGH, i] - box[BETA, i], box[BETA, j] - box[LOW, j])
        box[BETA, i] = moved(box[BETA, i], step, box[HIGH, i])
        box[BETA, j] = moved(box[BETA, j], -step, box[LOW, j])
        _mark(work, box, i, kink)
        _mark(work, box, j, kink)
        steps, settled = steps + 1, 0
    return steps, True
