"""The dual solver's shortest path for a pair of classes, wholly in compiled code.

It is SMO and then the proof. A pair that needs anything more gets no figures.
"""

from typing import NamedTuple

import numpy as np

from widemargin.backends.gram import add_rows
from widemargin.backends.tiles.on_demand import OnDemand
from widemargin.native.jit import compiled, helper, runtime_int
from widemargin.native.memory import Array
from widemargin.solvers.dual.proof import harmless_drift, objectives, tightening, worst_case
from widemargin.solvers.dual.rounds import no_progress, take_round
from widemargin.solvers.dual.state import (
    BETA,
    FIELDS,
    GRADIENT,
    GROUP,
    HIGH,
    LOW,
    ROUNDING,
    TRAVEL,
    Levels,
    Scan,
    between,
    scan,
)

_STEPS_PER_ROW, _LEAST_STEPS, _ROUNDS = 4, 2000, 50
FIGURES = 6  # the intercept, primal, dual, violation, steps and |w|**2


class Family(NamedTuple):
    """All the pairs of a C-SVC or a nu-SVC, for rows in order of class."""

    edges: Array  # where each class's rows start
    weights: Array
    C: float  # 1 for a nu-SVC
    nu: float  # 0 for a C-SVC
    tol: float
    aim: float  # the violation at which SMO stops
    max_iter: float
    beta: Array  # the solutions go here, laid out as `dual_coef_`
    caps: Array  # and their bounds here


class Pair(NamedTuple):
    a: int  # the positive class
    b: int
    rows: Array
    target: Array
    state: Array


@compiled
def open_pair(family: Family, a: int, b: int, rounding: Array) -> Pair:
    """The problem with all its variables at zero."""
    edges = family.edges
    cut = edges[a + 1] - edges[a]
    size = cut + edges[b + 1] - edges[b]
    rows, target, state = np.empty(size, np.int64), np.empty(size), np.zeros((FIELDS, size))
    for i in range(size):
        rows[i], sign = (edges[a] + i, 1.0) if i < cut else (edges[b] + i - cut, -1.0)
        state[HIGH if i < cut else LOW, i] = sign * family.C * family.weights[rows[i]]
        state[GROUP, i], state[ROUNDING, i] = family.nu > 0 and i >= cut, rounding[rows[i]]
        target[i] = state[GRADIENT, i] = 0.0 if family.nu else sign
    return Pair(a, b, rows, target, state)


@helper
def _half(family: Family, state: Array) -> float:
    """What each class's coefficients add up to in a nu-SVC."""
    total = 0.0
    for i in range(state.shape[1]):
        total += state[HIGH, i] - state[LOW, i]
    return family.nu * total / 2


@compiled
def meet_sums(family: Family, K: Array, state: Array) -> bool:
    """Start a nu-SVC with each class's first rows at their bounds. False if that takes all."""
    half = _half(family, state)
    left, spare = np.full(2, half), np.zeros(2, np.bool_)
    moved, change = np.empty(len(K), np.int64), np.empty(len(K))
    for i in range(len(K)):
        group, cap = int(state[GROUP, i]), state[HIGH, i] - state[LOW, i]
        spare[group] |= left[group] < cap * (1 - 1e-9)
        # A variable that only rounding keeps from a bound would pass for free.
        size = left[group] if left[group] > 1e-12 * half else 0.0
        if left[group] > cap * (1 - 1e-12):
            size = cap
        left[group] -= size
        state[BETA, i], state[TRAVEL, i] = -size if group else size, size
        moved[i], change[i] = i, -state[BETA, i]
    add_rows(K, moved, change, runtime_int(0), state[GRADIENT])
    return bool(spare[0] and spare[1])


@helper
def _levels(family: Family, found: Scan) -> tuple[Levels, float]:
    """The groups' multipliers, and the margin by which the function is divided."""
    first = between(found.tops[0], found.bottoms[0])
    second = between(found.tops[1], found.bottoms[1])
    return ((first, second), (second - first) / 2) if family.nu else ((first, first), 1.0)


@compiled
def descend(
    family: Family, K: Array, lazy: OnDemand | None, room: Array, state: Array, share: float
) -> int:
    """The steps to this share of the aim, or -1. `lazy` and `room` are as in `take_round`."""
    past, groups = no_progress(0.0), 1 + (family.nu > 0)
    limit = int(min(family.max_iter, _LEAST_STEPS + _STEPS_PER_ROW * state.shape[1]))
    for _ in range(_ROUNDS):
        found = scan(state, 0.0)
        goal = max(share * family.aim * min(_levels(family, found)[1], 1.0), found.noise)
        if not found.violation > goal:
            return past.steps
        # A nu-SVC's margin, and so its goal, is not known at first.
        aim = max(0.9 * goal, 0.01 * found.violation if family.nu else 0.0)
        past, rows, weights = take_round(
            K, lazy, room, state, found, 0.0, groups, aim, past, limit, groups == 1
        )
        add_rows(K, rows, weights, runtime_int(0), state[GRADIENT])
        if not past.is_easy:
            break
    return -1


@compiled
def conclude(
    family: Family, pair: Pair, steps: int, errors: Array, rounding: Array, figures: Array
) -> float:
    """Record the solution, if the gradient's `errors` cannot hide a violation of tol.

    If only its gap is too wide, returns the `tightening` that it needs, and otherwise 1.
    """
    state, (levels, margin) = pair.state, _levels(family, scan(pair.state, 0.0))
    violation, drift, squared_norm = worst_case(state, 0.0, errors)[0], 0.0, 0.0
    for i in range(len(errors)):
        drift += state[BETA, i]
        squared_norm += state[BETA, i] * (pair.target[i] - state[GRADIENT, i])
    if steps > family.max_iter or not violation < family.tol * min(margin, 1.0):
        return 1.0
    if abs(drift) > harmless_drift(state, rounding, family.tol):
        return 1.0
    primal, dual = objectives(state, pair.target, 0.0, levels, errors)
    factor = tightening(primal, dual)
    if factor < 1:
        return factor
    figures[0], figures[3] = (levels[0] + levels[1]) / 2 / margin, violation / margin
    figures[1], figures[2] = primal / margin / margin, dual / margin / margin
    figures[4], figures[5] = steps, squared_norm / margin / margin
    for i, row in enumerate(pair.rows):
        slot = pair.b - 1 if row < family.edges[pair.a + 1] else pair.a
        family.beta[slot, row] = state[BETA, i] / margin
        family.caps[slot, row] = (state[HIGH, i] - state[LOW, i]) / margin
    return 1.0
