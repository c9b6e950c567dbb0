"""Carries a solution over to a neighbouring problem: one with wider bounds, or fewer rows."""

from typing import NamedTuple

import numpy as np

from widemargin.backends.gram import add_rows
from widemargin.backends.tiles.on_demand import OnDemand
from widemargin.native.jit import brief, compiled, runtime_int
from widemargin.native.memory import Array
from widemargin.solvers.dual.rounds import no_progress, take_round
from widemargin.solvers.dual.smo.steps import LONGEST_BURST
from widemargin.solvers.dual.state import (
    BETA,
    FIELDS,
    GRADIENT,
    HIGH,
    LOW,
    between,
    scan,
)


class Course(NamedTuple):
    """One problem under a rising series of bounds, and the place for its solutions."""

    target: Array
    low: Array  # at scale 1
    high: Array
    scales: Array
    epsilon: float
    goal: float  # the violation at which a scale is solved
    beta: Array  # scales x rows
    values: Array  # scales x rows: K beta + level
    levels: Array


@brief
def withdraw(state: Array) -> tuple[Array, Array]:
    """Bring a balanced solution within narrower bounds. Returns who moved, and how far.

    The sum is restored by taking from the heavier side, free variables first, so that most
    variables stay where they are.
    """
    size = state.shape[1]
    beta, excess = np.empty(size), 0.0
    for i in range(size):
        beta[i] = min(max(state[BETA, i], state[LOW, i]), state[HIGH, i])
        excess += beta[i] - state[BETA, i]
    for bounded_too in range(2):
        for i in range(size):
            if beta[i] * excess > 0 and (bounded_too or state[LOW, i] < beta[i] < state[HIGH, i]):
                taken = beta[i] if abs(beta[i]) < abs(excess) else excess
                beta[i], excess = beta[i] - taken, excess - taken
    moved, steps, count = np.empty(size, np.int64), np.empty(size), 0
    for i in range(size):
        if beta[i] != state[BETA, i]:
            moved[count], steps[count], state[BETA, i] = i, beta[i] - state[BETA, i], beta[i]
            count += 1
    return moved[:count], steps[:count]


@brief
def enter(state: Array, course: Course, place: int) -> None:
    """Set the bounds of a scale, given the solution at the one before it.

    If many variables are at their bounds, all grow with them: b -> r b, and so g -> t - r (t - g).
    Otherwise the solution is near the new one as it is.
    """
    scale, bounded, support = course.scales[place], 0, 0
    for i in range(state.shape[1]):
        used = state[BETA, i] != 0
        support += used
        bounded += used & ((state[BETA, i] == state[LOW, i]) | (state[BETA, i] == state[HIGH, i]))
    grows = place > 0 and scale < np.inf and 2 * bounded > support
    ratio = scale / course.scales[place - 1] if grows else 1.0
    for i in range(state.shape[1]):
        low = course.low[i] * scale if course.low[i] else 0.0
        high = course.high[i] * scale if course.high[i] else 0.0
        if grows:
            beta, target = state[BETA, i], course.target[i]
            inside = min(max(ratio * beta, low), high)
            state[BETA, i] = (
                low if beta == state[LOW, i] else high if beta == state[HIGH, i] else inside
            )
            state[GRADIENT, i] = target - ratio * (target - state[GRADIENT, i])
        state[LOW, i], state[HIGH, i] = low, high


@brief
def leave(state: Array, course: Course, place: int) -> None:
    """Record the state as a scale's solution, and enter the next scale."""
    found = scan(state, course.epsilon)
    level = course.levels[place] = between(found.tops[0], found.bottoms[0])
    for i in range(state.shape[1]):
        course.beta[place, i] = state[BETA, i]
        course.values[place, i] = course.target[i] - state[GRADIENT, i] + level
    if place + 1 < len(course.scales):
        enter(state, course, place + 1)


@compiled
def stride(
    K: Array,
    lazy: OnDemand | None,
    room: Array,
    state: Array,
    course: Course,
    place: int,
    limit: int,
) -> tuple[int, int]:
    """Solve scale after scale by `take_round`, until one is not so easy.

    That is one which needs over `limit` steps, or more precision than K has. Returns its place,
    and the steps spent on it. It also returns between scales, once it has run for long.
    """
    past, epsilon, groups = no_progress(0.0), course.epsilon, runtime_int(1)
    left = LONGEST_BURST // state.shape[1]
    while place < len(course.scales) and past.is_easy and left > 0:
        found, aim = scan(state, epsilon), 0.9 * course.goal
        if found.noise > course.goal:
            break
        if found.violation > course.goal:
            past, rows, weights = take_round(
                K, lazy, room, state, found, epsilon, groups, aim, past, limit, groups == 1
            )
            add_rows(K, rows, weights, runtime_int(0), state[GRADIENT])
        else:
            leave(state, course, place)
            place, left, past = place + 1, left - past.steps, no_progress(past.pace)
    return place, past.steps


@compiled
def refit_folds(
    K: Array, whole: Array, target: Array, shares: Array, goal: float, out: Array
) -> bool:
    """Write each fold's decision values into `out`. False if one is not easy.

    `whole` is the state of the solution on all rows, with the target for its gradient.
    """
    size, everything = len(K), np.arange(len(K))
    state, beta, levels = np.empty_like(whole), np.empty((1, size)), np.empty(1)
    low, high, scales = np.empty(size), np.empty(size), np.ones(1)
    add_rows(K, everything, -whole[BETA], runtime_int(0), whole[GRADIENT])
    for fold, share in enumerate(shares):
        for i in range(size):
            low[i], high[i] = whole[LOW, i] * share[i], whole[HIGH, i] * share[i]
            for field in range(FIELDS):
                state[field, i] = whole[field, i]
        course = Course(target, low, high, scales, 0.0, goal, beta, out[fold : fold + 1], levels)
        enter(state, course, runtime_int(0))
        moved, change = withdraw(state)
        add_rows(K, moved, -change, runtime_int(0), state[GRADIENT])
        if stride(K, None, low[:0], state, course, runtime_int(0), 20 * size + 100)[0] == 0:
            return False
    return True
