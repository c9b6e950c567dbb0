"""Work for the other threads while one of them runs SMO.

What is computed, and in which order it is summed, never depends on which thread is quicker.
"""

import contextlib
import operator
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.backends.gram import Gram
from widemargin.native.memory import Array
from widemargin.native.threads import Task, Team
from widemargin.solvers.dual.state import BETA, GRADIENT, HIGH, LOW

_LARGEST_SHARE = 0.6  # of the variables outside a round; the others are too near to wait
_TASK = 1_000_000  # nanoseconds; the thread that ran SMO may have to wait for one task


def _in_tasks(work: Callable[[slice], None], rows: int, row_cost: float) -> list[Task]:
    step = 64 * (1 + int(_TASK / (64 * row_cost)))
    return [partial(work, slice(first, first + step)) for first in range(0, rows, step)]


def run_beside(main: Task, needed: Sequence[Task], optional: deque[Task], team: Team) -> None:
    """Run `main` and the `needed` tasks. Idle threads take `optional` ones until `main` ends."""
    if not (needed or optional):
        main()
        return
    has_ended = threading.Event()

    def lead() -> None:
        try:
            main()
        finally:
            has_ended.set()

    def fill_time() -> None:
        with contextlib.suppress(IndexError):  # none is left
            while not has_ended.is_set():
                optional.popleft()()

    team.each(operator.call, [lead, *needed, *[fill_time] * min(len(optional), team.idle)])


class LateUpdate(NamedTuple):
    """The gradient of `rows` has yet to fall by K[rows, moved] @ change.

    A variable that is far from violating will not join the next round. So its gradient can be a
    round late, and the descent takes nearly the same course.
    """

    rows: Array
    moved: Array
    change: Array

    def tasks(self, gram: Gram, state: Array) -> list[Task]:
        def work(part: slice) -> None:
            state[GRADIENT][self.rows[part]] -= gram.times(self.rows[part], self.moved, self.change)

        return _in_tasks(work, len(self.rows), len(self.moved) * gram.entry_cost)


def can_wait(urgency: Array, count: int) -> Array:
    """Marks up to so many of the least urgent variables. Only a negative urgency can wait."""
    place = min(count, int(_LARGEST_SHARE * len(urgency)))
    return np.asarray(urgency < min(np.partition(urgency, place)[place], 0.0))


class EarlyProduct:
    """K @ b for the free rows, of which the bounded variables' part can be computed early.

    Late in a descent few variables leave or reach a bound, so the proof has little to add.
    """

    def __init__(self, gram: Gram, state: Array) -> None:
        beta = state[BETA]
        is_bounded = (beta == state[LOW]) | (beta == state[HIGH])
        fixed, known = np.where(is_bounded, beta, 0.0), np.full(len(beta), np.nan)
        rows, columns = np.flatnonzero(~is_bounded & (beta != 0)), np.flatnonzero(fixed)

        def work(part: slice) -> None:  # without `self`, as a cycle would keep all the memory
            known[rows[part]] = gram.times(rows[part], columns, fixed[columns])

        self._gram, self._fixed, self._known = gram, fixed, known
        self.tasks = deque(_in_tasks(work, len(rows), (1 + len(columns)) * gram.entry_cost))

    def product(self, rows: Array, beta: Array) -> Array:
        """K[rows] @ beta."""
        self._gram.team.each(operator.call, list(self.tasks))
        self.tasks.clear()
        is_known = ~np.isnan(product := self._known[rows])
        product[is_known] += self._gram.product(rows[is_known], beta - self._fixed)
        product[~is_known] = self._gram.product(rows[~is_known], beta)
        return product
