"""The dual solver's variables, and the passes over all of them that steer it.

With g = t - K b, raising b[i] gains `up` = g[i] -+ epsilon and lowering it gains -`down`. The
optimum has max(up) <= min(down) within each group; their difference is the violation.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.native.jit import brief, helper
from widemargin.native.memory import Array
from widemargin.native.simd import (
    Lanes,
    fma,
    full,
    largest,
    load,
    maximum,
    register_lanes,
    store,
    total,
    where,
    zeros,
)

# The state is one array with a column for each variable, so that a subset is a single copy.
# ROUNDING is that of the kernel matrix, and TRAVEL the sum of the sizes of a variable's updates.
BETA, GRADIENT, LOW, HIGH, GROUP, ROUNDING, TRAVEL = range(7)
FIELDS = 7
BEYOND = ROUNDING  # a box has here the bound on the other side of zero
ESTIMATE = FIELDS  # and in one more row, the gradient as SMO last knew it

Levels = tuple[float, float]  # the multiplier of each group's sum


class Scan(NamedTuple):
    violation: float  # -inf if nothing can move
    tops: tuple[float, float]  # max(up) in each group
    bottoms: tuple[float, float]  # min(down) in each group
    free: int
    support: int
    noise: float  # the typical rounding error of a support vector's gradient


@helper
def slopes(state: Array, i: int, epsilon: float) -> tuple[float, float]:
    """A variable's `up` and `down`; infinite at a bound."""
    beta, gradient = state[BETA, i], state[GRADIENT, i]
    up = gradient - (epsilon if beta >= 0 else -epsilon)
    down = gradient + (epsilon if beta <= 0 else -epsilon)
    return up if beta < state[HIGH, i] else -np.inf, down if beta > state[LOW, i] else np.inf


@helper
def _lane_slopes(state: Array, i: int, epsilon: float) -> tuple[Lanes, Lanes]:
    """`slopes` for a register of variables."""
    beta, gradient = load(state[BETA], i), load(state[GRADIENT], i)
    up = where(full(beta, 0) > beta, gradient + epsilon, gradient - epsilon)
    down = where(beta > 0, gradient - epsilon, gradient + epsilon)
    up = where(load(state[HIGH], i) > beta, up, -np.inf)
    return up, where(beta > load(state[LOW], i), down, np.inf)


@brief
def scan(state: Array, epsilon: float) -> Scan:
    size, step, zero = state.shape[1], register_lanes(state), zeros(state)
    last = np.zeros((FIELDS, step))  # filled up with variables that cannot move
    for field in range(FIELDS):
        for i in range(size % step):
            last[field, i] = state[field, size - size % step + i]
    tops0 = tops1 = depths0 = depths1 = full(zero, -np.inf)  # a depth is -down
    frees = supports = squares = scales = zero
    for first in range(0, size, step):
        part, i = (state, first) if first + step <= size else (last, 0)
        (up, down), second = _lane_slopes(part, i, epsilon), load(part[GROUP], i) > 0
        tops0 = maximum(where(second, -np.inf, up), tops0)
        tops1 = maximum(where(second, up, -np.inf), tops1)
        depths0 = maximum(where(second, -np.inf, 0 - down), depths0)
        depths1 = maximum(where(second, 0 - down, -np.inf), depths1)
        beta, rounding = load(part[BETA], i), load(part[ROUNDING], i)
        used = where(maximum(beta, 0 - beta) > 0, zero + 1, 0)
        frees, supports = frees + where(down > up, zero, 1), supports + used
        squares = fma(rounding * beta, rounding * beta, squares)
        scales = fma(rounding, used, scales)
    top0, bottom0 = largest(tops0), -largest(depths0)
    top1, bottom1 = largest(tops1), -largest(depths1)
    free, support = int(total(frees)), int(total(supports))
    noise = np.sqrt(total(squares)) * total(scales) / max(support, 1)
    for edge in (top0, top1):  # a gradient cannot move by less than its own last digit
        noise += 1e-15 * abs(edge) if edge > -np.inf else 0.0
    violation = max(top0 - bottom0, top1 - bottom1)
    return Scan(violation, (top0, top1), (bottom0, bottom1), free, support, noise)


@brief
def between(top: float, bottom: float) -> float:
    """A group's multiplier: midway between its extremes, or the one that is finite."""
    if math.isfinite(top) and math.isfinite(bottom):
        return (top + bottom) / 2
    return top if math.isfinite(top) else bottom if math.isfinite(bottom) else 0.0


def levels(found: Scan) -> Levels:
    return between(found.tops[0], found.bottoms[0]), between(found.tops[1], found.bottoms[1])


@brief
def _all_slopes(state: Array, epsilon: float) -> Array:
    """The rows `up` and `down`. A loop that took them one by one would mispredict its branches."""
    size, step = state.shape[1], register_lanes(state)
    out = np.empty((2, size))
    for i in range(0, size - step + 1, step):
        up, down = _lane_slopes(state, i, epsilon)
        store(out, i, up)
        store(out, size + i, down)
    for i in range(size - size % step, size):
        out[0, i], out[1, i] = slopes(state, i, epsilon)
    return out


@brief
def excess(state: Array, epsilon: float, levels: Levels) -> Array:
    """How far each variable's slope is on the wrong side of its level; negative if at ease."""
    sides = _all_slopes(state, epsilon)
    for i in range(state.shape[1]):
        level = levels[int(state[GROUP, i] != 0)]
        sides[0, i] = max(sides[0, i] - level, level - sides[1, i])
    return np.asarray(sides[0])


@brief
def in_play(state: Array, epsilon: float, found: Scan) -> Array:
    """The variables that are free or belong to a violating pair."""
    picked, count = np.empty(state.shape[1] + 1, np.int64), 0
    sides = _all_slopes(state, epsilon)
    for i in range(state.shape[1]):
        up, down, group = sides[0, i], sides[1, i], int(state[GROUP, i] != 0)
        picked[count] = i
        count += (up >= found.bottoms[group]) | (down <= found.tops[group])
    return picked[:count]


@helper
def _replace_least(scores: Array, members: Array, score: float, member: int) -> None:
    """Put an entry into a full min-heap, in place of its root."""
    parent = 0
    while 2 * parent + 1 < len(scores):
        child = 2 * parent + 1
        if child + 1 < len(scores) and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        scores[parent], members[parent], parent = scores[child], members[child], child
    scores[parent], members[parent] = score, member


@brief
def working_set(
    state: Array, epsilon: float, found: Scan, new: int, keep_free: bool, turn: int
) -> Array:
    """The free variables if wanted, and about `new` others from each group.

    Half are the keenest to rise and to fall. The rest are spread over all violators, others at
    each `turn`: where classes overlap, the worst alone pull the model to and fro.
    """
    n, each = state.shape[1], new // 4
    scores, members = np.empty((4, each)), np.empty((4, each), np.int64)
    for heap in range(4):
        edge = -found.tops[heap // 2] if heap % 2 else found.bottoms[heap // 2]
        for k in range(each):  # rows a little short of violating may soon do so
            scores[heap, k], members[heap, k] = edge - 0.1 * found.violation, n
    picked, violators, count = np.empty(n + 1, np.int64), np.empty(n + 1, np.int64), 0
    sides = _all_slopes(state, epsilon)
    for i in range(n):
        up, down = sides[0, i], sides[1, i]
        picked[i] = keep_free & (up == down)
        if not picked[i]:
            group = int(state[GROUP, i] != 0)
            level = (found.tops[group] + found.bottoms[group]) / 2
            violators[count] = i
            count += (up > level) | (down < level)
            if up > scores[2 * group, 0]:
                _replace_least(scores[2 * group], members[2 * group], up, i)
            if -down > scores[2 * group + 1, 0]:
                _replace_least(scores[2 * group + 1], members[2 * group + 1], -down, i)
    for heap in range(4):
        for k in range(each):
            picked[members[heap, k]] = 1
    stride = 1 + count // (2 * each)
    for k in range(turn % stride, count, stride):
        picked[violators[k]] = 1
    count = 0
    for i in range(n):
        chosen, picked[count] = picked[i], i
        count += chosen
    return picked[:count]


@brief
def open_box(state: Array, members: Array, epsilon: float, levels: Levels) -> Array:
    """The state of a working set as a smooth problem, with gradients relative to `levels`.

    Each variable is held to one side of zero, where epsilon |b| is linear. One that is at zero
    takes the side to which it leans, and SMO may turn it over.
    """
    box = np.empty((FIELDS + 1, len(members)))
    for k, i in enumerate(members):
        for field in range(FIELDS):
            box[field, k] = state[field, i]
        box[GRADIENT, k] -= levels[int(state[GROUP, i] != 0)]
        box[BEYOND, k] = 0.0
        if epsilon > 0:
            is_above = (box[BETA, k] if box[BETA, k] != 0 else box[GRADIENT, k]) > 0
            closed = LOW if is_above else HIGH
            box[BEYOND, k], box[closed, k] = box[closed, k], 0.0
            box[GRADIENT, k] -= epsilon if is_above else -epsilon
    return box


@brief
def adopt(state: Array, members: Array, part: Array) -> tuple[Array, Array]:
    """Take the members' new values from `part`. Returns those that moved, and how far."""
    moved, steps, count = np.empty(len(members), np.int64), np.empty(len(members)), 0
    for k, i in enumerate(members):
        step = part[BETA, k] - state[BETA, i]
        if step != 0:
            moved[count], steps[count] = i, step
            state[BETA, i], state[TRAVEL, i] = part[BETA, k], part[TRAVEL, k] + abs(step)
            count += 1
    return moved[:count], steps[:count]
