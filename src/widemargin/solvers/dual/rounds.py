"""A round of the descent wholly in compiled code, for a matrix whose rows are at hand.

SMO on all the variables picks better pairs than it can within a working set, so it takes fewer
steps and needs fewer rows. But each of its steps reads two whole rows. So once it keeps coming back
to the same variables, the rounds move to a copy of their block.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.backends.gram import Gram
from widemargin.backends.tiles.on_demand import OnDemand, row_work, slot_of
from widemargin.native.jit import compiled, helper, runtime_int
from widemargin.native.memory import Array, padded
from widemargin.native.simd import at, panel_lanes
from widemargin.solvers.dual.proof import clear_of
from widemargin.solvers.dual.smo.steps import LONGEST_BURST, newton_steps, smo
from widemargin.solvers.dual.state import (
    ESTIMATE,
    GRADIENT,
    Scan,
    adopt,
    between,
    open_box,
    scan,
    working_set,
)

BLOCK_BYTES = 56 << 20
_FEWEST_NEW, _FEWEST_STEPS = 96, 200
_BLOCK_GOAL = 0.03  # the share of the violation that a round on a block leaves
_PRODUCTS_A_VISIT = 16  # of features, that take as long as SMO's visit to one variable
_FINEST = 1e-5  # of the first violation; the least that float32 slopes can tell
_STEPS_PER_ROW = 10  # of a block; beyond these, SMO is taken to crawl


class Progress(NamedTuple):
    steps: int = 0
    pace: float = 0.0  # the last round's steps for each variable that moved
    is_easy: bool = True  # not if SMO crawls, or if the memory for rows is full


@helper
def no_progress(pace: float) -> Progress:
    return Progress(runtime_int(0), pace, bool(runtime_int(1)))


def room_for_rounds(gram: Gram, size: int) -> Array:
    """Memory for the block of a problem of this size; valid until this thread's next block."""
    side = min(2 * size // 3, math.isqrt(BLOCK_BYTES // gram.dtype.itemsize))
    return gram.team.scratch.get("block", side * padded(side, gram.dtype), gram.dtype)


@helper
def _newcomers(found: Scan, size: int, pace: float) -> int:
    """How many should join the free variables in a block, or 0 if a block would not pay."""
    new = _FEWEST_NEW + found.free // 4
    share = (found.free + new) / size
    # Both sides are in steps on the whole matrix.
    saved = pace * (found.free + new / 2) * (1 - share)
    return 0 if saved < 50 + (found.free + new) * (0.8 + 1.3 * share) else new


@compiled
def _members(
    lazy: OnDemand | None, state: Array, found: Scan, epsilon: float, groups: int, past: Progress
) -> Array:
    """A working set of variables that have their rows, or none if a block would not pay."""
    new = _newcomers(found, state.shape[1], past.pace)
    if new == 0:
        return np.empty(0, np.int64)
    keep_free, count = bool(runtime_int(1)), 0
    members = working_set(state, epsilon, found, new // groups, keep_free, past.steps)
    for i in members:
        members[count] = i
        count += slot_of(lazy, i) >= 0
    return members[:count]


@helper
def _patience(found: Scan, size: int) -> int:
    return max(_STEPS_PER_ROW * size + _FEWEST_STEPS, newton_steps(found.free, size))


@helper
def _copy_block(K: Array, lazy: OnDemand | None, members: Array, block: Array) -> None:
    for i in range(len(members)):
        start, out = slot_of(lazy, members[i]) * K.shape[1], block[i]
        for j in range(len(members)):
            out[np.uint64(j)] = at(K, start + at(members, j))
        for j in range(len(members), len(out)):
            out[j] = 0


@compiled
def _on_all(
    K: Array,
    lazy: OnDemand | None,
    state: Array,
    box: Array,
    first: Scan,
    epsilon: float,
    groups: int,
    goal: float,
    past: Progress,
    limit: int,
    goes_on: bool,
) -> Progress:
    """Bursts of SMO on a box of all the variables, until a block would pay.

    To bring the gradient up to date reads every row that has moved. So SMO's own estimate serves
    between bursts, for as long as rounding is well below the goal.
    """
    size, latest, found, aim = state.shape[1], state.copy(), first, goal
    end = min(limit, past.steps + LONGEST_BURST // (size + row_work(lazy) // _PRODUCTS_A_VISIT))
    while True:
        left = min(
            end - past.steps, _FEWEST_STEPS + (2 * found.free if found.support else size // 3)
        )
        steps, done = smo(K, box, epsilon, groups, first.violation, aim, left, lazy)
        movers, total = len(adopt(latest, np.arange(size), box)[0]), past.steps + steps
        is_easy = movers > 0 and (done or (steps == left and total < _patience(found, size)))
        past, found = Progress(total, steps / max(movers, 1), is_easy), scan(latest, epsilon)
        is_clear = goal >= max(_FINEST * first.violation, found.noise)
        if done or not (goes_on and is_easy and is_clear and total < end):
            return past
        if _newcomers(found, size, past.pace):
            return past
        aim = clear_of(max(found.noise - first.noise, 0.0), goal)
        for k in range(size):
            box[GRADIENT, k] = box[ESTIMATE, k]


@compiled
def take_round(
    K: Array,
    lazy: OnDemand | None,
    room: Array,
    state: Array,
    found: Scan,
    epsilon: float,
    groups: int,
    goal: float,
    past: Progress,
    limit: int,
    goes_on: bool,
) -> tuple[Progress, Array, Array]:
    """Cut the violation that was `found`, within `limit` steps in all. `lazy` computes rows.

    Unless the round `goes_on`, it is one burst: a goal that depends on the levels soon goes stale.
    Also returns rows of K and their weights, which the caller must add to the gradient.
    """
    size, violation = state.shape[1], found.violation
    levels = between(found.tops[0], found.bottoms[0]), between(found.tops[1], found.bottoms[1])
    members = _members(lazy, state, found, epsilon, groups, past)
    width = -(-len(members) // panel_lanes(K)) * panel_lanes(K)
    box = open_box(state, members, epsilon, levels)
    # The block must hold enough of the violation for a round on it to gain.
    if not (0 < len(members) * width <= len(room) and scan(box, 0.0).violation > violation / 4):
        members = np.arange(size)
        box = open_box(state, members, epsilon, levels)
    count = len(members)
    if count < size:
        block, aim = room[: count * width].reshape(count, width), _BLOCK_GOAL * violation
        _copy_block(K, lazy, members, block)
        left = min(limit - past.steps, _patience(found, count), LONGEST_BURST // count)
        steps, done = smo(block, box, epsilon, groups, violation, max(goal, aim), left, None)
        moved, change = adopt(state, members, box)
        is_easy = len(moved) > 0 and (done or _patience(found, count) > steps == left)
        past = Progress(past.steps + steps, steps / max(len(moved), 1), is_easy)
    else:
        past = _on_all(K, lazy, state, box, found, epsilon, groups, goal, past, limit, goes_on)
        moved, change = adopt(state, members, box)
    for k in range(len(moved)):
        moved[k], change[k] = slot_of(lazy, moved[k]), -change[k]
    return Progress(past.steps, past.pace, past.is_easy and past.steps < limit), moved, change
