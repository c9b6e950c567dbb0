"""What the two solvers share. Both minimise loss(K alpha + b) + ridge * alpha' K alpha / 2."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.limits import Limits


@dataclass(frozen=True)
class RidgeSettings:
    ridge: float
    intercept: bool  # whether b is fitted, without a penalty, or else is zero
    tol: float  # of the relative gap
    limits: Limits
    budget: float  # bytes in which kernel values may be kept
    report: Callable[[float], None] | None = None

    def show(self, gap: float) -> None:
        """Report the progress that a relative gap stands for."""
        if self.report is not None:
            done = math.log(max(gap, 1e-300)) / math.log(min(self.tol, 0.5))
            self.report(min(max(done, 0.0), 0.99))

    def certificate(
        self, primal: float, gap: float, violation: float, steps: int, reason: Reason
    ) -> Certificate:
        """`gap` is relative."""
        if self.report is not None:
            self.report(1.0)
        gap = min(gap, 1.0)  # the optimum is not negative
        proof = Certificate._of_one(primal, primal * (1 - gap), violation, steps, reason)
        return replace(proof, gap=gap)


class RidgeSolution(NamedTuple):
    alpha: Array  # a row for each vector, and a column for each output
    intercepts: Array
    certificate: Certificate
    left_out: Array | None = None  # each row's scores in a fit to the other rows
    is_exact: bool = False  # whether those are right to rounding
