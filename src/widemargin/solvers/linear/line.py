"""How far to go along a Newton step."""

import math
from typing import NamedTuple

import numpy as np

from widemargin.base.partitioned import inner
from widemargin.native.memory import Array
from widemargin.solvers.linear.problem import Penalty
from widemargin.solvers.losses.base import Loss


class LineSearch(NamedTuple):
    """W + length * step has the scores f + length * change. Searches return a length, and
    the scores and beta there.
    """

    loss: Loss
    penalty: Penalty
    W: Array
    f: Array
    step: Array
    change: Array
    decrease: float  # minus the objective's slope at the start

    def _at(self, length: float) -> tuple[float, Array, Array]:
        f = self.f + (self.change if length == 1 else length * self.change)
        return length, f, self.loss.beta(f)

    def minimum(self, objective: float) -> tuple[float, Array, Array]:
        """Nearly the minimum, by bracketing the zero of the slope."""
        l2, w, direction, decrease = self.penalty.l2, self.W[:-1], self.step[:-1], self.decrease
        level, rise = l2 * np.vdot(w, direction), l2 * np.vdot(direction, direction)
        low, high, length = (0.0, -decrease), (math.inf, math.inf), 1.0
        for trial in range(60):
            _, f, beta = self._at(length)
            slope = float(level + length * rise - inner(beta, self.change))
            if -0.1 * decrease <= slope <= 0.02 * decrease or decrease <= 1e-28 * objective:
                return length, f, beta
            low, high = ((length, slope), high) if slope < 0 else (low, (length, slope))
            if high[0] == math.inf:
                length *= 1.5 if trial == 0 else 2
            else:  # the secant, kept away from the ends so that the bracket always shrinks
                share = min(max(low[1] / (low[1] - high[1]), 0.1), 0.9)
                length = low[0] + share * (high[0] - low[0])
        return self._at(low[0])

    def backtrack(self) -> tuple[float, Array, Array]:
        """The longest of the step's halvings that gains. Only the whole step leaves exact zeros."""

        def objective(length: float) -> float:
            penalty = self.penalty.value(self.W + length * self.step)
            return self.loss.value(self.f + length * self.change) + penalty

        start = objective(0)
        for length in (0.5 ** np.arange(50)).tolist():
            if objective(length) <= start + 1e-14 * abs(start) - 1e-3 * length * self.decrease:
                return self._at(length)
        return self._at(0.0)
