"""Block decomposition: the loop that does the dual solver's work.

A round takes the free variables and some violators, solves for them on their stored block of K,
and updates the gradient for only those that moved. When most variables are out of play, a round
instead runs the same loop on the rest. Where rows of K come on demand, `rounds` goes first.
SMO runs on one thread, and `side_work` occupies the others meanwhile.
"""

import math
import operator
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from widemargin.backends.gram import ComputedGram, Gram, combine_rows
from widemargin.backends.tiles.on_demand import with_assistants
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.native.threads import Task
from widemargin.solvers.dual.newton import newton
from widemargin.solvers.dual.rounds import BLOCK_BYTES, Progress, room_for_rounds, take_round
from widemargin.solvers.dual.side_work import LateUpdate, can_wait, run_beside
from widemargin.solvers.dual.smo.steps import LONGEST_BURST, smo
from widemargin.solvers.dual.state import (
    BETA,
    GRADIENT,
    HIGH,
    LOW,
    Scan,
    adopt,
    excess,
    in_play,
    levels,
    open_box,
    scan,
    working_set,
)
from widemargin.solvers.limits import Limits

_ONE_BLOCK = 512  # a problem this small is solved whole
_FEWEST_NEW, _MOST_NEW = 128, 512  # violators that join a round; more as the support grows
_SHRINKS_ABOVE = 1500
# A round cuts the violation to the first share. On a large working set it stops at the second, as
# the variables that it leaves out would undo most of any further gain.
_ROUND_GOAL, _PARTIAL_GOAL = 0.1, 0.25
_LARGEST_FACE = 2000  # beyond this a factorisation would keep Ctrl-C waiting
_BURSTS_PER_BLOCK = 30
_ROUNDS_NEAR_NOISE = 200  # beyond these, rounding is taken to be undoing each step
_READ_SHARE = 0.1  # of the variables; a smaller block would save less than its bookkeeping costs
_VISIT = 0.7  # nanoseconds that a step of SMO spends on each variable
_WORTH_WAITING = 1_000_000  # nanoseconds of SMO, beside which a late update is worth making
_EASY_ROUNDS = 100
# The first round on demand computes most of the rows. After it, blocks are quicker on more than so
# many variables. The limit grows with an entry's cost, since a block computes its entries again.
_BLOCKS_WIN_ABOVE = 5000


@dataclass
class Descent:
    """One problem's descent, which may be resumed on another matrix or subset."""

    epsilon: float
    groups: int
    limits: Limits
    steps: int = 0
    few_rounds: bool = False  # whether a round costs more in overhead than in kernel values
    stuck: bool = False  # this precision can take it no further
    idle_tasks: deque[Task] = field(default_factory=deque)  # for other threads, during SMO

    def stopped(self) -> bool:
        return self.stuck or self.limits.reached(self.steps) is not None

    def solve_if_easy(self, gram: Gram, state: Array, aim: Callable[[Scan], float]) -> None:
        """Rounds in compiled code, on rows of K that come on demand. They usually solve it."""
        if (matrix := gram.on_demand) is None or clock() > self.limits.deadline:
            return  # a late problem takes its first steps on a small block, which is quicker
        room, past = room_for_rounds(gram, state.shape[1]), Progress(self.steps)
        row_cost = state.shape[1] * gram.entry_cost
        limit = int(min(self.limits.steps_left(0), self.limits.patience))
        is_large = state.shape[1] > _BLOCKS_WIN_ABOVE * max(gram.entry_cost, 1.0)
        goes_on = self.groups == 1 and not is_large
        for _ in range(1 if is_large else _EASY_ROUNDS):
            found = scan(state, self.epsilon)
            gram.team.checkpoint()
            if not found.violation > (goal := max(aim(found), found.noise)) or self.stopped():
                return
            wishes = self.epsilon, self.groups, 0.9 * goal, past, limit, goes_on
            past, rows, weights = with_assistants(
                matrix, row_cost, gram.team, take_round, room, state, found, *wishes
            )
            combine_rows(matrix.K, rows, weights, state[GRADIENT], gram.team)
            self.steps = past.steps
            if not past.is_easy:
                return

    def run(
        self, gram: Gram, state: Array, aim: Callable[[Scan], float], on_subset: Task | None = None
    ) -> None:
        """Improve `state` until its violation is at most `aim`, or is lost in rounding.

        `on_subset` is called before each round on a subset, when most variables have settled.
        """
        size, first, wary = state.shape[1], True, 0
        whole = None  # the last block, if that was all of K
        late: LateUpdate | None = None
        while True:
            found = scan(state, self.epsilon)
            goal = max(aim(found), found.noise)
            gram.team.checkpoint()
            wary += found.violation < 30 * found.noise
            self.stuck |= wary > _ROUNDS_NEAR_NOISE
            ends = not found.violation > goal or self.stopped()
            shrinks = size > _SHRINKS_ABOVE and not (ends or first or self.few_rounds)
            # A subset's rows would be computed twice, and would push out others that are kept.
            shrinks &= found.free >= 3 * gram.rows_kept
            shrinks = shrinks and 2 * len(live := in_play(state, self.epsilon, found)) < size
            if late and (ends or shrinks):  # both need the whole gradient
                gram.team.each(operator.call, late.tasks(gram, state))
                late = None
                continue
            if ends:
                return
            share = _ROUND_GOAL**2 if self.few_rounds else _ROUND_GOAL
            target = max(0.9 * goal, share * found.violation)
            if shrinks:
                if on_subset is not None:
                    on_subset()
                # A small subset is cheap beside the update of the rest, so it is solved further.
                part = 2 * len(live) / size
                target = max(min(0.5 + part, 0.9) * goal, part**3 * share * found.violation)
                self._subset_round(gram, state, live, target)
                whole = None
                continue
            members = np.arange(size) if whole is not None else self._members(gram, state, found)
            members = members[_outside(late.rows, size)[members]] if late else members
            K = gram.block(members) if whole is None else whole
            whole, first = K if len(members) == size else None, False
            if size <= _ONE_BLOCK:
                target = 0.9 * goal
            elif size > len(members) > _ONE_BLOCK and not (self.few_rounds or gram.rows_kept):
                target = max(target, _PARTIAL_GOAL * found.violation)
            late = self._block_round(gram, K, state, members, found, target, late)

    def _subset_round(self, gram: Gram, state: Array, live: Array, target: float) -> None:
        part, rest = state.take(live, axis=1), _outside(live, state.shape[1]).nonzero()[0]
        self.run(gram.restrict(live), part, lambda _: target)
        moved, change = adopt(state, live, part)
        state[GRADIENT][live] = part[GRADIENT]
        state[GRADIENT][rest] -= gram.times(rest, moved, change)
        self.stuck |= len(moved) == 0

    def _block_round(
        self,
        gram: Gram,
        K: Array,
        state: Array,
        members: Array,
        found: Scan,
        target: float,
        late: LateUpdate | None,
    ) -> LateUpdate | None:
        """Also makes the last round's `late` update, and returns this round's."""
        box, steps = open_box(state, members, self.epsilon, levels(found)), self.steps
        solve = partial(self._solve, gram, K, box, found.violation, target)
        run_beside(solve, late.tasks(gram, state) if late else [], self.idle_tasks, gram.team)
        moved, change = adopt(state, members, box)
        self.stuck |= len(moved) == 0 and late is None
        size, is_computed = state.shape[1], isinstance(gram, ComputedGram)
        # Unless whole rows are kept, to read the block's entries is quicker than to compute them.
        if len(members) == size or (is_computed and len(members) > _READ_SHARE * size):
            own, rest = state[GRADIENT][members], _outside(members, size).nonzero()[0]
            combine_rows(K, members.searchsorted(moved), -change, own, gram.team)
            state[GRADIENT][members] = own
        else:
            rest = np.arange(size)
        if len(rest) == 0 or len(moved) == 0:
            return None
        # Another thread will have about as long as this SMO took. We count on just one, whatever
        # the team's size, so that the model does not depend on it.
        spare = (self.steps - steps) * len(members) * _VISIT
        late = None
        if is_computed and spare > _WORTH_WAITING:
            urgency = excess(state, self.epsilon, levels(found))
            urgency[members] = np.inf
            waits = can_wait(urgency[rest], int(spare / (len(moved) * gram.entry_cost)))
            late, rest = LateUpdate(rest[waits], moved, change), rest[~waits]
        places = rest if len(rest) < size else slice(None)  # which is quicker to index with
        state[GRADIENT][places] -= gram.times(rest, moved, change)
        return late

    def _members(self, gram: Gram, state: Array, found: Scan) -> Array:
        """A round's working set."""
        size, largest = state.shape[1], math.isqrt(BLOCK_BYTES // gram.dtype.itemsize)
        new = min(max(_FEWEST_NEW, min(found.support, size // 8), size // 32), _MOST_NEW)
        # A round costs as much as its free variables do, so more join when they are many.
        new = max(new, min(found.free, largest - found.free))
        if size <= _ONE_BLOCK or size <= min(largest, (3 if gram.rows_kept else 2) * found.free):
            return np.arange(size)
        keep_free = found.free + new <= largest
        new = new if keep_free else largest // 2
        return working_set(state, self.epsilon, found, new // self.groups, keep_free, self.steps)

    def _solve(self, gram: Gram, K: Array, box: Array, violation: float, target: float) -> None:
        """Bursts of SMO, with a Newton step whenever SMO has spent as long as one would take."""
        size, spent = len(K), 0.0
        for _ in range(_BURSTS_PER_BLOCK):
            before = box[BETA].copy()
            limit = min(10 * size + 100, LONGEST_BURST // size, self.limits.steps_left(self.steps))
            steps, done = smo(K, box, self.epsilon, self.groups, violation, target, limit, None)
            self.steps += steps
            gram.team.checkpoint()
            if done or self.stopped():
                return
            _catch_up(gram, K, box, before)
            free = np.flatnonzero((box[BETA] > box[LOW]) & (box[BETA] < box[HIGH]))
            spent += steps * (size + 200) * 0.3  # nanoseconds
            if 1 < len(free) <= _LARGEST_FACE and spent > len(free) ** 3 / 100:
                before = box[BETA].copy()
                newton(K, box, free, 20 * spent, self.stopped)
                _catch_up(gram, K, box, before)
                spent = 0.0
        self.stuck = gram.dtype == np.float32


def _outside(members: Array, size: int) -> Array:
    is_outside = np.ones(size, bool)
    is_outside[members] = False
    return is_outside


def _catch_up(gram: Gram, K: Array, box: Array, before: Array) -> None:
    """Bring the box's gradient up to date with its variables."""
    moved = np.flatnonzero(box[BETA] != before)
    combine_rows(K, moved, before[moved] - box[BETA, moved], box[GRADIENT], gram.team)
