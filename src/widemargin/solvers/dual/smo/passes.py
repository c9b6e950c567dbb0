"""SMO's work array, and its vector passes over the variables, which a crew may share.

A pass answers with its largest value, the first position that has it, and one more maximum. So it
gives the same answer however the columns are divided.
"""

import numpy as np

from widemargin.backends.cpu.on_demand import OnDemand, compute_rows, place_rows
from widemargin.native.crew import (
    Answer,
    Crew,
    Job,
    await_answer,
    await_job,
    give_answer,
    post,
    posted_job,
    takes_over,
)
from widemargin.native.jit import compiled, helper, inlined
from widemargin.native.memory import Array
from widemargin.native.simd import (
    Lanes,
    at,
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
# Rows of the work array. The last two are followed by the same for the second group.
SLOPE, HALF_DIAGONAL, EARLIER, CHANGE, HAS_ROW, RISING, FALLING = range(7)
WORK_ROWS = 9
_AHEAD = 256  # entries of a row of K that are prefetched
_UPDATE, _PARTNER, _GUESS, _ROWS = 0.0, 1.0, 2.0, 3.0  # the first number of a job

Columns = tuple[int, int]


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
def _best_of(values: Lanes, places: Lanes, other: float) -> Answer:
    most = largest(values)
    place = largest(where(most > values, -BARRED, 0 - places))
    return np.float64(most), -np.float64(place), np.float64(other)


@inlined
def _update(K: Array, work: Array, width: int, job: Job, columns: Columns) -> Answer:
    a, b, rising = int(job[1]) * width, int(job[2]) * width, (RISING + 2 * int(job[3])) * width
    best, step = full(load(K, 0), -BARRED), job[4]
    position = place = lane_numbers(best) + columns[0]
    for k in range(columns[0], columns[1], register_lanes(K)):
        prefetch(K, b + k + _AHEAD)
        slope = fma(load(K, b + k) - load(K, a + k), step, load(work, k))
        store(work, k, slope)
        up = slope + load(work, rising + k)
        place, best = where(up > best, position, place), maximum(up, best)
        position = position + register_lanes(K)
    return _best_of(best, place, 0.0)


@inlined
def _partner(K: Array, work: Array, width: int, job: Job, columns: Columns) -> Answer:
    a, falling = int(job[1]) * width, (FALLING + 2 * int(job[2])) * width
    own, top, flat = job[3], job[4], job[5]
    best = widest = full(load(K, 0), 0)
    position = place = lane_numbers(best) + columns[0]
    for k in range(columns[0], columns[1], register_lanes(K)):
        prefetch(K, a + k + _AHEAD)
        gap = maximum(top - (load(work, k) + load(work, falling + k)), 0)
        curvature = load(work, HALF_DIAGONAL * width + k) + own - load(K, a + k)
        gain = gap * gap * rough_reciprocal(maximum(curvature, flat))
        place, best = where(gain > best, position, place), maximum(gain, best)
        position, widest = position + register_lanes(K), maximum(gap, widest)
    return _best_of(best, place, largest(widest))


@inlined
def _guess(work: Array, width: int, job: Job, columns: Columns) -> Answer:
    """Among every third register of the variables without a row, the worst violator."""
    lanes, marks, level = register_lanes(work), 2 * int(job[2]) * width, job[3]
    first = columns[0] + (int(job[1]) - columns[0] // lanes) % 3 * lanes
    best = full(load(work, 0), -BARRED)
    position = place = lane_numbers(best) + first
    for k in range(first, columns[1], 3 * lanes):
        slope = load(work, k) - level
        up = slope + load(work, RISING * width + marks + k)
        excess = maximum(up, 0 - slope - load(work, FALLING * width + marks + k))
        excess = fma(load(work, HAS_ROW * width + k), -2 * BARRED, excess)
        place, best = where(excess > best, position, place), maximum(excess, best)
        position = position + 3 * lanes
    return _best_of(best, place, 0.0)


@inlined
def _do(K: Array, lazy: OnDemand | None, work: Array, job: Job, columns: Columns) -> Answer:
    if job[0] == _UPDATE:
        return _update(K, work, K.shape[1], job, columns)
    if lazy is None:  # decided when compiling
        return _partner(K, work, K.shape[1], job, columns)
    if job[0] == _PARTNER:
        return _partner(K, work, K.shape[1], job, columns)
    if job[0] == _GUESS:
        return _guess(work, K.shape[1], job, columns)
    compute_rows(lazy, (int(job[1]), int(job[2]), int(job[3]), int(job[4])), int(job[5]), columns)
    return 0.0, 0.0, 0.0


@inlined
def _share(K: Array, lazy: OnDemand | None, crew: Crew, job: Job) -> Answer:
    parts, best, place, other = len(crew.edges) - 1, -2 * BARRED, -1.0, 0.0
    if parts > 1:
        post(crew, job)
    for part in range(parts):
        if part == 0 or takes_over(crew, part):
            found = _do(K, lazy, crew.memory, job, (at(crew.edges, part), at(crew.edges, part + 1)))
        else:
            found = await_answer(crew, part)
        best, place = found[:2] if found[0] > best else (best, place)
        other = max(other, found[2])
    return best, place, other


@compiled
def assist(K: Array, lazy: OnDemand | None, crew: Crew, part: int) -> None:
    """Do this part of the passes over K that another thread leads, for as long as they come."""
    while await_job(crew, part):
        columns = crew.edges[part], crew.edges[part + 1]
        give_answer(crew, part, _do(K, lazy, crew.memory, posted_job(crew), columns))


@inlined
def keenest(K: Array, crew: Crew, a: int, b: int, step: float, group: int) -> tuple[int, float]:
    """Take a step on rows a and b off the slopes, and find the group's keenest to rise."""
    job = _UPDATE, float(a), float(b), float(group), step, 0.0, 0.0
    top, place, _ = _share(K, None, crew, job)
    return int(place), top


@inlined
def partner(
    K: Array, crew: Crew, a: int, own: float, top: float, group: int, flat: float
) -> tuple[int, float]:
    """The variable whose fall gains most against the rise of row a's, and the group's violation."""
    job = _PARTNER, float(a), float(group), np.float64(own), top, flat, 0.0
    gain, place, violation = _share(K, None, crew, job)
    return int(place), violation if gain > 0 else 0.0  # every gain may have underflowed


@helper
def _fetch(lazy: OnDemand, crew: Crew, work: Array, i: int, group: int, level: float) -> None:
    """With a new row may come three that are likely to be needed."""
    a = b = c = i
    work[HAS_ROW, i] = 1
    for third in range(3 * lazy.in_fours):
        job = _GUESS, float(third), float(group), level, 0.0, 0.0, 0.0
        excess, place, _ = _share(lazy.K, lazy, crew, job)
        a, b, c = b, c, int(place) if excess > -BARRED / 2 else i
        work[HAS_ROW, c] = 1
    count = place_rows(lazy, (i, a, b, c))
    if count:
        job = _ROWS, float(i), float(a), float(b), float(c), float(count), 0.0
        _share(lazy.K, lazy, crew, job)


@inlined
def row_of(lazy: OnDemand | None, crew: Crew, work: Array, i: int, group: int, level: float) -> int:
    """Where row i is in K, once it has been computed; -1 if there is no room for it."""
    if lazy is None:
        return i
    if lazy.slots[i] < 0:
        _fetch(lazy, crew, work, i, group, level)
    return int(lazy.slots[i])
