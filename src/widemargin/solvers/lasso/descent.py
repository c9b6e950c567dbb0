"""minimise |y - B w|**2 / 2 + l1 |w|_1 + l2 |w|**2 / 2, for one penalty after another.

A step takes the columns in use and those that come nearest to being wanted. Coordinate descent
on them finds the signs. It crawls when they are nearly dependent, so the time that it spends
earns exact solves on the non-zeros. The fit ends when a dual bound proves the gap.
"""

import math

import numpy as np

from widemargin.native.jit import clock, compiled
from widemargin.native.memory import Array
from widemargin.native.threads import Team
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.lasso.support import SupportFactor
from widemargin.solvers.least_squares.columns import Columns, correlations, residual_of, sweep
from widemargin.solvers.linear.newton import LinearSettings
from widemargin.solvers.linear.problem import Penalty

_FEWEST_COLUMNS = 30  # that join the working set
_ROUNDS = 40  # in a step
_SWEEPS = 6  # between extrapolations
_IDLE = 3  # rounds or steps without any gain, after which float64 is taken to be exhausted
_CHEAP, _NEAR_ROUNDING = 100_000, 1e-10  # nanoseconds for a product, and the gap aimed at below it
_ALLOWANCE = 300_000  # nanoseconds that a solve may always take
_EARNED = 2.0  # the time that solves may take, over that of the sweeps which they spare


@compiled
def _objective(values: Array, residual: Array, l1: float, l2: float) -> float:
    out = 0.0
    for value in residual:
        out += value * value / 2
    for value in values:
        out += l1 * abs(value) + l2 * value * value / 2
    return out


@compiled
def _measure(
    which: Array, pull: Array, l1: float, l2: float, positive: bool, w: Array, residual: Array
) -> tuple[float, float]:
    """The objective and its duality gap, as if these were the only columns. pull = B' residual.

    The dual point is the residual, scaled until no |pull| is above l1 or, given l2, left as it is.
    """
    loss = penalty = explained = excess = 0.0
    largest = l1
    for value in residual:
        loss += value * value / 2
    for place in range(len(which)):
        value, size = w[which[place]], pull[place] if positive else abs(pull[place])
        if value != 0:
            penalty += l1 * abs(value) + l2 * value * value / 2
            explained += value * pull[place]
        if size > l1:
            largest, excess = max(largest, size), excess + (size - l1) ** 2
    scale = l1 / largest
    gap = (1 - scale) ** 2 * loss + penalty - scale * explained
    if l2 > 0:
        gap = min(gap, penalty - explained + excess / (2 * l2))
    return loss + penalty, max(gap, 0.0)


@compiled
def _keenness(pull: Array, squares: Array, l1: float, l2: float, positive: bool, w: Array) -> Array:
    """The objective's downhill slope for each column of unit length. Below 0 it is not wanted."""
    out = np.empty(len(w))
    for j in range(len(w)):
        slope = (pull[j] if positive else abs(pull[j])) - l1
        if w[j] != 0:
            slope = abs(pull[j] - l2 * w[j] - math.copysign(l1, w[j]))
        out[j] = slope / math.sqrt(squares[j] + 1e-300)
    return out


class LassoDescent:
    """It keeps what the next problem can use: the factor, and the last solution's gradient."""

    def __init__(self, columns: Columns, team: Team, gram: Array | None) -> None:
        self._columns, self._team, self._factor = columns, team, SupportFactor(columns, gram)
        self._all = np.arange(len(columns.squares))
        self._product_cost, self._credit = columns.product_cost(self._all), 0.0
        self._y = self._w = self._residual = np.empty(0)
        self._pull = np.empty(len(self._all))

    def solve(
        self, y: Array, penalty: Penalty, settings: LinearSettings, start: Array | None
    ) -> tuple[Array, Certificate]:
        """For a centred y that ends in a spare zero, and an l1 above zero."""
        self._penalty, self._limits, self._steps = penalty, settings.limits, 0
        self._terms = penalty.l1, penalty.l2, penalty.positive  # as compiled code takes them
        w = np.zeros(len(self._all)) if start is None else start
        if y is not self._y or (w != self._w).any():
            self._y, self._w = y, np.maximum(w, 0) if penalty.positive else w.copy()
            self._refresh(self._w.nonzero()[0])
        aim = min(settings.tol, _NEAR_ROUNDING if self._product_cost < _CHEAP else 1)
        reason: Reason | None = None
        (primal, gap), idle = self._measure(self._all, self._pull), 0
        while gap > aim * primal and not reason:
            if not (reason := self._limits.reached(self._steps)):
                self._step(aim * primal / 2, gap)
                before, (primal, gap) = (primal, gap), self._measure(self._all, self._pull)
                idle += primal >= before[0] * (1 - 1e-15) and gap >= before[1] / 2
                reason = "precision" if idle >= _IDLE else None
        reason = "optimal" if gap <= settings.tol * primal or not reason else reason
        violation = max(self._keenness().max(), 0) / (math.sqrt(2 * primal) or 1)
        figures = primal, primal - gap, gap / (primal or 1), float(min(violation, 1))
        return self._w.copy(), Certificate(reason == "optimal", *figures, self._steps, reason)

    def _stop(self) -> bool:
        self._team.checkpoint()
        return clock() > self._limits.deadline

    def _measure(self, which: Array, pull: Array) -> tuple[float, float]:
        return _measure(which, pull, *self._terms, self._w, self._residual)

    def _keenness(self) -> Array:
        return _keenness(self._pull, self._columns.squares, *self._terms, self._w)

    def _refresh(self, working: Array) -> None:
        """The residual without the rounding of its updates, and the pull of every column."""
        self._residual = residual_of(self._columns, working, self._w, self._y)
        self._pull = self._pulls(self._all)

    def _pulls(self, which: Array) -> Array:
        pull = np.empty(len(which))

        def work(part: slice) -> None:
            correlations(self._columns, which[part], self._residual, pull[part])

        self._team.split(work, len(which), self._product_cost, 1)
        return pull

    def _working_set(self) -> tuple[Array, bool]:
        """The columns, and whether they include all that are wanted."""
        keenness, support = self._keenness(), self._w.nonzero()[0]
        keenness[support] = np.inf
        wanted = int(np.count_nonzero(keenness > 0)) - len(support)
        others = max(_FEWEST_COLUMNS, min(2 * wanted, len(support)))
        if (rest := len(keenness) - len(support) - others) <= 0:
            return self._all, True
        return np.sort(np.argpartition(keenness, rest)[rest:]), wanted <= others

    def _step(self, enough: float, gap: float) -> None:
        """Solve on a working set: roughly, if columns outside it are still wanted."""
        working, is_complete = self._working_set()
        pull, cost = self._pull[working], self._columns.product_cost(working)
        goal, least, idle = enough if is_complete else max(enough, 0.1 * gap), math.inf, 0
        for turn in range(_ROUNDS):
            # A new penalty first moves the old coefficients, so that few columns join in vain.
            if turn or self._steps:
                self._sweep(working)
            if not (is_fresh := self._solve_on_support(working, cost)):
                self._extrapolated_sweeps(working)
                self._credit += _EARNED * 2 * _SWEEPS * cost
            correlations(self._columns, working, self._residual, pull)
            primal, gap = self._measure(working, pull)
            idle, least = idle + (primal >= least * (1 - 1e-15)), min(least, primal)
            if gap <= goal or idle >= _IDLE or self._stop():
                break
        if is_fresh and 2 * len(working) > len(self._all):
            # The residual has no rounding from sweeps, so the pulls that are known stand.
            others = np.delete(self._all, working)
            self._pull[working], self._pull[others] = pull, self._pulls(others)
        else:
            self._refresh(working)
        self._steps += 1

    def _sweep(self, working: Array) -> None:
        sweep(self._columns, working, *self._terms, self._w, self._residual)

    def _solve_on_support(self, working: Array, sweep_cost: float) -> bool:
        """Says whether that could be afforded, and has helped."""
        w, support = self._w, working[self._w[working] != 0]
        cost = self._factor.cost(support, w, self._penalty.l2)
        cost -= _ALLOWANCE + _EARNED * 2 * _SWEEPS * sweep_cost
        if cost > self._credit:
            return False
        self._credit, before = self._credit - max(cost, 0), w[support]
        self._factor.descend(support, self._penalty, w, self._residual, self._stop)
        return self._keep_unless_worse(support, before)

    def _keep_unless_worse(self, which: Array, before: Array) -> bool:
        """These coefficients have moved, and the residual is still that of `before`."""
        residual = residual_of(self._columns, which, self._w, self._y)
        terms = self._terms[:2]
        old = _objective(before, self._residual, *terms)
        if _objective(self._w[which], residual, *terms) <= old * (1 + 1e-13):
            self._residual = residual
            return True
        self._w[which] = before
        return False

    def _extrapolated_sweeps(self, working: Array) -> None:
        """Anderson's extrapolation from a few sweeps (Bertrand and Massias 2021)."""
        points = np.empty((_SWEEPS, len(working)))
        for point in points:
            self._sweep(working)
            point[:] = self._w[working]
        moves = np.diff(points, axis=0) * np.sqrt(self._columns.squares[working])
        products = moves @ moves.T
        if not (size := products.trace()) > 1e-280:
            return
        mix = np.linalg.solve(products / size + 1e-12 * np.eye(len(moves)), np.ones(len(moves)))
        values = mix @ points[1:] / mix.sum()
        values[values * points[-1] <= 0] = 0  # beyond a change of sign, the sweeps say nothing
        self._w[working] = values
        self._keep_unless_worse(working, points[-1])
