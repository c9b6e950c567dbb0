"""Block decomposition: the loop that does the dual solver's work.

A round takes the free variables and the worst violators, solves for them on their stored block
of K, and updates the gradient for only those that moved. When most variables are out of play,
a round instead runs the same loop on the rest.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widemargin.compute.memory import Array
from widemargin.kernels.gram import Gram, combine_rows
from widemargin.solvers.limits import Limits
from widemargin.solvers.newton import newton
from widemargin.solvers.smo import smo
from widemargin.solvers.state import (
    BETA,
    GRADIENT,
    HIGH,
    LOW,
    Scan,
    adopt,
    in_play,
    open_box,
    scan,
    working_set,
)
P=dict(whole=256,bmin=64,bmax=1024,grow=1.0,inner=0.1,sub=0.1,shrink=0.5,nmin=1500,newton=1.0,bfrac=8)
P.update(eval("dict(%s)"%os.environ.get("P","")))
LOG=[]

_LONGEST_BURST = 100_000_000  # variables visited by SMO between looks at the clock
_LARGEST_FACE = 2000  # beyond this a factorisation would keep Ctrl-C waiting
_BURSTS_PER_BLOCK = 30
_BLOCK_BYTES = 48 << 20


def levels(found: Scan) -> tuple[float, float]:
    """Each group's multiplier: midway between its extremes, or the one that is finite."""

    def between(top: float, bottom: float) -> float:
        if math.isfinite(top) and math.isfinite(bottom):
            return (top + bottom) / 2
        return top if math.isfinite(top) else bottom if math.isfinite(bottom) else 0.0

    return between(found.tops[0], found.bottoms[0]), between(found.tops[1], found.bottoms[1])


@dataclass
class Descent:
    """One problem's descent, which may be resumed on another matrix or subset."""

    epsilon: float
    groups: int
    limits: Limits
    steps: int = 0
    stuck: bool = False

    def stopped(self) -> bool:
        return self.stuck or self.limits.reached(self.steps) is not None

    def run(self, gram: Gram, state: Array, aim: Callable[[Scan], float]) -> None:
        """Improve `state` until its violation is at most `aim`, or is lost in rounding."""
        size, rounds = state.shape[1], 0
        everything = np.arange(size)
        while True:
            found = scan(state, self.epsilon)
            goal = max(aim(found), found.noise)
            gram.team.checkpoint()
            if not found.violation > goal or self.stopped():
                return
            rounds += 1
            live = everything
            if size > P["nmin"] and rounds > 1:
                live = in_play(state, self.epsilon, found.tops, found.bottoms)
            if len(live) < P["shrink"] * size:
                part, target = state.take(live, axis=1), max(0.9 * goal, P["sub"] * found.violation)
                LOG.append(("shrink", size, len(live), found.violation))
                self.run(gram.restrict(live), part, lambda _, target=target: target)
                moved, change = adopt(state, live, part)
                state[GRADIENT, live] = part[GRADIENT]
                rest = np.delete(everything, live)
                state[GRADIENT, rest] -= gram.times(rest, moved, change)
                LOG.append(("push", len(rest), len(moved)))
            else:
                members = self._working_set(gram, state, found)
                box = open_box(state, members, self.epsilon, levels(found))
                whole = len(members) == size and self.epsilon == 0
                target = 0.9 * goal if whole else max(0.8 * goal, P["inner"] * found.violation)
                before = self.steps
                self._solve(gram, gram.block(members), box, found.violation, target)
                moved, change = adopt(state, members, box)
                state[GRADIENT] -= gram.times(everything, moved, change)
                LOG.append(("block", size, len(moved), len(members), self.steps - before, found.free, found.support, found.violation))
                self.stuck |= len(moved) == 0

    def _working_set(self, gram: Gram, state: Array, found: Scan) -> Array:
        size = state.shape[1]
        if size <= P["whole"]:
            return np.arange(size)
        largest = max(P["whole"], min(4096, math.isqrt(_BLOCK_BYTES // gram.dtype.itemsize)))
        new = int(min(max(P["bmin"], min(P["grow"] * found.support, size // P["bfrac"])), P["bmax"], largest // 2))
        keep_free = found.free + new <= largest
        each = (new if keep_free else largest // 2) // (2 * self.groups)
        return working_set(state, self.epsilon, self.groups, each, keep_free)

    def _solve(self, gram: Gram, K: Array, box: Array, violation: float, target: float) -> None:
        """Bursts of SMO, with a Newton step whenever SMO has spent as long as one would take."""
        size, spent = len(K), 0.0
        for _ in range(_BURSTS_PER_BLOCK):
            before = box[BETA].copy()
            limit = min(10 * size + 100, _LONGEST_BURST // size, self.limits.steps_left(self.steps))
            steps, done = smo(K, box, self.groups, violation, target, limit)
            self.steps += steps
            if done or self.stopped():
                return
            _catch_up(gram, K, box, before)
            free = np.flatnonzero((box[BETA] > box[LOW]) & (box[BETA] < box[HIGH]))
            spent += steps * (size + 200) * 0.3  # nanoseconds
            if 1 < len(free) <= _LARGEST_FACE and spent * P["newton"] > len(free) ** 3 / 100:
                before = box[BETA].copy()
                newton(K, box, free, 20 * spent, self.stopped)
                LOG.append(("newton", len(free)))
                _catch_up(gram, K, box, before)
                spent = 0.0
        self.stuck = gram.dtype == np.float32


def _catch_up(gram: Gram, K: Array, box: Array, before: Array) -> None:
    """Bring the box's gradient up to date with its variables."""
    moved = np.flatnonzero(box[BETA] != before)
    combine_rows(K, moved, before[moved] - box[BETA, moved], box[GRADIENT], gram.team)
