"""SMO's work array, and its vector passes over the variables."""

from widemargin.backends.tiles.on_demand import OnDemand, compute_rows
from widemargin.native.jit import helper, inlined, keep_apart
from widemargin.native.memory import Array
from widemargin.native.simd import (
    Lanes,
    fma,
    full,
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
from widemargin.solvers.dual.state import BETA, BEYOND, GROUP, HIGH, LOW

BARRED = 1e30  # added to the gradient of a variable that cannot move; finite, as inf - inf is NaN
# Rows of the work array. EARLIER and CHANGE are momentum's. The last two are followed by the same
# for the second group.
SLOPE, HALF_DIAGONAL, EARLIER, CHANGE, HAS_ROW, RISING, FALLING = range(7)
WORK_ROWS = 9
_AHEAD = 256  # entries of a row of K that are prefetched


@helper
def mark(work: Array, box: Array, k: int, kink: float) -> None:
    """What is added to a slope as the variable rises and falls: `kink` if it must cross zero."""
    offset, beta, beyond = 2 * int(box[GROUP, k]), box[BETA, k], box[BEYOND, k]
    work[RISING + offset, k] = 0.0 if beta < box[HIGH, k] else -kink if beyond > 0 else -BARRED
    work[FALLING + offset, k] = 0.0 if beta > box[LOW, k] else kink if beyond < 0 else BARRED


@helper
def moved(value: float, step: float, bound: float) -> float:
    """value + step, or exactly the bound if only rounding would keep them apart."""
    arrived = abs(bound - value) - abs(step) <= 4e-15 * max(abs(value), abs(step))
    return bound if arrived else value + step


@inlined
def _place_of(most: float, values: Lanes, places: Lanes) -> int:
    return int(largest(where(most > values, -1, places)))


@helper
def keenest(K: Array, work: Array, a: int, b: int, step: float, group: int) -> tuple[int, float]:
    """Take a step on rows a and b off the slopes, and find the group's keenest to rise."""
    width, rising = K.shape[1], (RISING + 2 * group) * K.shape[1]
    best = full(load(K, 0), -BARRED)
    position = place = lane_numbers(best)
    for k in range(0, width, register_lanes(K)):
        prefetch(K, b * width + k + _AHEAD)
        slope = fma(load(K, b * width + k) - load(K, a * width + k), step, load(work, k))
        store(work, k, slope)
        up = slope + load(work, rising + k)
        place, best = where(up > best, position, place), maximum(up, best)
        position = position + register_lanes(K)
    top = largest(best)
    return _place_of(top, best, place), top


@helper
def partner(
    K: Array, work: Array, a: int, own: float, top: float, group: int, flat: float, varies: int
) -> tuple[int, float]:
    """The variable whose fall gains most against the rise of row a's, and the group's violation.

    Unless the diagonal `varies`, its start stands for all of it and the rest stays out of L1.
    """
    width, falling = K.shape[1], (FALLING + 2 * group) * K.shape[1]
    best = widest = full(load(K, 0), 0)
    position = place = lane_numbers(best)
    for k in range(0, width, register_lanes(K)):
        prefetch(K, a * width + k + _AHEAD)
        gap = maximum(top - (load(work, k) + load(work, falling + k)), 0)
        curvature = load(work, HALF_DIAGONAL * width + k * varies) + own - load(K, a * width + k)
        gain = gap * gap * rough_reciprocal(maximum(curvature, flat))
        place, best = where(gain > best, position, place), maximum(gain, best)
        position, widest = position + register_lanes(K), maximum(gap, widest)
    most = largest(best)  # if every gain has underflowed, `place` may be a lane of padding
    return _place_of(most, best, place), largest(widest) if most > 0 else 0.0


@helper
def _guess(work: Array, third: int, group: int, level: float, otherwise: int) -> int:
    """Among every third register of the variables without a row, the worst violator."""
    width, lanes, best = work.shape[1], register_lanes(work), full(load(work, 0), -BARRED)
    position = place = lane_numbers(best) + third * lanes
    for k in range(third * lanes, width, 3 * lanes):
        slope = load(work, k) - level
        up = slope + load(work, (RISING + 2 * group) * width + k)
        excess = maximum(up, 0 - slope - load(work, (FALLING + 2 * group) * width + k))
        excess = fma(load(work, HAS_ROW * width + k), -2 * BARRED, excess)
        place, best = where(excess > best, position, place), maximum(excess, best)
        position = position + 3 * lanes
    most = largest(best)
    return _place_of(most, best, place) if most > -BARRED / 2 else otherwise


@helper
def _fetch(lazy: OnDemand, work: Array, i: int, group: int, level: float) -> None:
    """With a new row may come three that are likely to be needed."""
    keep_apart()
    a = b = c = i
    work[HAS_ROW, i] = 1
    for third in range(3 * lazy.in_fours):
        a, b, c = b, c, _guess(work, third, group, level, i)
        work[HAS_ROW, c] = 1
    compute_rows(lazy, (i, a, b, c))


@inlined
def row_of(lazy: OnDemand | None, work: Array, i: int, group: int, level: float) -> int:
    """Where row i is in K, once it has been computed; -1 if there is no room for it."""
    if lazy is None:  # decided when compiling
        return i
    if lazy.slots[i] < 0:
        _fetch(lazy, work, i, group, level)
    return int(lazy.slots[i])
