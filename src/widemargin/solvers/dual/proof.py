"""The arithmetic of a certificate: what rounding may hide, and the two objectives."""

import math

import numpy as np

from widemargin.native.extended import two_sum
from widemargin.native.jit import brief, helper
from widemargin.native.memory import Array
from widemargin.solvers.dual.state import (
    BETA,
    GRADIENT,
    GROUP,
    HIGH,
    LOW,
    TRAVEL,
    Levels,
    between,
    excess,
    scan,
    slopes,
)

_EPSILON = float(np.finfo(np.float64).eps)
# The primal objective multiplies each violation by its row's bound. So with a huge C, a violation
# within tol can leave any relative gap, and a fit has not converged until that too is small.
WIDEST_GAP = 0.02
DECISIVE = 0.49  # of tol; if no row's `excess` is larger, no pair violates by tol


@helper
def _spread(rounding: Array, sizes: Array) -> float:
    """How far a sum of rounded terms may stray, per unit of its row's own rounding.

    Independent errors grow as the 2-norm of the terms. Errors that lean one way grow as their
    sum, and a tenth of the 1-norm covers errors that lean with the terms' signs.
    """
    squares = plain = absolute = 0.0
    for i in range(len(sizes)):
        term = rounding[i] * sizes[i]
        squares, plain, absolute = squares + term * term, plain + term, absolute + abs(term)
    return float(2 * np.sqrt(squares) + 0.1 * absolute + abs(plain))


@brief
def allowances(
    state: Array, target: Array, trusted: Array, fast: Array, exact: Array, distrust: float
) -> Array:
    """How wrong each row's gradient may be, given the roundings of the two matrices.

    An entry of K is the same whenever it is computed, so in float32 only the present
    coefficients matter. Sums are in float64, where every update has left its rounding. Those
    errors cannot be checked against anything finer, so they are taken to lean the same way.
    """
    single, double = distrust * _spread(fast, state[BETA]), 2 * _spread(exact, state[TRAVEL])
    out = np.empty(len(target))
    for i in range(len(out)):
        own = 4 * _EPSILON * (abs(target[i]) + abs(state[GRADIENT, i]))
        out[i] = own + exact[i] * double + (0.0 if trusted[i] else fast[i] * single)
    return out


@brief
def harmless_drift(state: Array, rounding: Array, tol: float) -> float:
    """How far a group's sum may stray. Infinite where rounding cannot have taken it that far.

    It matters where the coefficients are huge, or the kernel values that multiply it.
    """
    largest = travel = 0.0
    for i in range(len(rounding)):
        largest, travel = max(largest, rounding[i] ** 2 / _EPSILON), max(travel, state[TRAVEL, i])
    harmless = tol * 1e-8 / max(1.0, 1e-5 * largest)  # `largest` is about K's largest entry
    return harmless if travel > 1e12 * harmless else np.inf


@brief
def drift(state: Array, group: int, wanted: float) -> float:
    """By how much a group's sum exceeds what it should be, in twice float64's precision."""
    high, low = -wanted, 0.0
    for i in range(state.shape[1]):
        high, error = two_sum(high, state[BETA, i] * (state[GROUP, i] == group))
        low += error
    return high + low


@brief
def clear_of(noise: float, goal: float) -> float:
    """A little less than the goal. To go further is cheaper than to recompute in float64."""
    return goal - min(10 * noise, 0.4 * goal)


@brief
def worst_case(state: Array, epsilon: float, errors: Array) -> tuple[float, float]:
    """The largest violation that the errors could hide, and the first group's largest `up`."""
    top0 = top1 = -np.inf
    bottom0 = bottom1 = np.inf
    for i in range(len(errors)):
        up, down = slopes(state, i, epsilon)
        if state[GROUP, i]:
            top1, bottom1 = max(top1, up + errors[i]), min(bottom1, down - errors[i])
        else:
            top0, bottom0 = max(top0, up + errors[i]), min(bottom0, down - errors[i])
    return max(top0 - bottom0, top1 - bottom1, 0.0), top0


@brief
def doubtful(state: Array, epsilon: float, errors: Array, levels: Levels, limit: float) -> Array:
    """The rows whose `excess` their errors could take past the limit."""
    out, known = np.empty(len(errors), np.bool_), excess(state, epsilon, levels)
    for i in range(len(errors)):
        out[i] = known[i] + errors[i] > limit
    return out


@brief
def objectives(
    state: Array, target: Array, epsilon: float, levels: Levels, errors: Array
) -> tuple[float, float]:
    """The primal and the dual objective, each moved outwards by what the gradient's errors may add.

    With r = g - level, their difference is the sum over rows of
    max(x r - epsilon |x| for low <= x <= high) - (b r - epsilon |b|), and no term is negative.
    Each term is convex in r, so it is largest at one end of r's range of error.
    """
    dual = gap = largest = squares = absolute = 0.0
    for i in range(len(target)):
        term = errors[i] * abs(state[BETA, i])
        squares, absolute = squares + term * term, absolute + term
        largest = max(largest, abs(state[BETA, i]))
    for i in range(len(target)):
        beta, gradient = state[BETA, i], state[GRADIENT, i]
        dual += beta * (target[i] + gradient) / 2 - epsilon * abs(beta)
        middle, worst = gradient - levels[int(state[GROUP, i])], 0.0
        for residual in middle - errors[i], middle + errors[i]:
            bound = abs(state[HIGH if residual > 0 else LOW, i])
            # An infinite bound binds no more than the largest coefficient does.
            best = (bound if bound < np.inf else largest) * max(abs(residual) - epsilon, 0.0)
            worst = max(worst, best - (beta * residual - epsilon * abs(beta)))
        gap += worst
    # Nearly equal rows err alike, so the errors may all add up. The dual has half of each.
    blur = np.sqrt(squares) + absolute / 2
    return dual + gap + blur, dual - blur


@brief
def tightening(primal: float, dual: float) -> float:
    """The factor by which the violation should fall for a small gap, or 1 if the gap is small."""
    if primal - dual <= WIDEST_GAP * max(abs(primal), abs(dual)):
        return 1.0
    return max(1e-4, 0.5 * WIDEST_GAP * abs(dual) / (primal - dual))


def has_room(state: Array, factor: float) -> bool:
    """Whether every variable is within its bounds when multiplied by this."""
    beta = factor * state[BETA]
    return bool(((state[LOW] <= beta) & (beta <= state[HIGH])).all())


def stretched(state: Array, target: Array, extra: float) -> Array:
    """The state of the function that is 1 + extra times as large.

    Where no bound binds, that takes the rows that are just inside a classifier's margin out of
    it. The gap then closes, however large C is.
    """
    out = state.copy()
    out[[BETA, TRAVEL]] *= 1 + extra
    out[GRADIENT] -= extra * (target - state[GRADIENT])
    return out


def safe_levels(state: Array, epsilon: float, errors: Array) -> Levels:
    """The groups' multipliers. One that is bounded on one side only keeps clear of the errors."""
    found = scan(state, epsilon)
    first, second = (
        between(top + errors.max(), bottom - errors.max())
        if math.isinf(top) != math.isinf(bottom)
        else between(top, bottom)
        for top, bottom in zip(found.tops, found.bottoms, strict=True)
    )
    return first, second


def best_levels(state: Array, epsilon: float) -> Levels:
    """The levels that make the primal objective least, which matters far from the optimum.

    Rows whose gradient is above a level would take their upper bounds, and the others their
    lower. The best level is the one at which those add up to the group's sum.
    """
    found = [0.0, 0.0]
    for group in np.unique(state[GROUP]).astype(int):
        part = state[:, state[GROUP] == group]
        kinks = np.concatenate([part[GRADIENT] - epsilon, part[GRADIENT] + epsilon])
        order = np.argsort(-kinks)
        rises = np.cumsum(np.concatenate([part[HIGH], -part[LOW]])[order])
        place = rises.searchsorted(max(part[BETA].sum() - part[LOW].sum(), 1e-300))
        found[group] = float(kinks[order[min(place, len(order) - 1)]])
    return found[0], found[1]
