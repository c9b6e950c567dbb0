"""When a solver must stop short of the optimum."""

import math
from dataclasses import dataclass

from widemargin.compute.jit import clock
from widemargin.solvers.certificate import Reason


@dataclass(frozen=True)
class Limits:
    max_iter: float = math.inf
    deadline: float = math.inf  # on `clock`
    patience: float = math.inf  # the steps after which a solver is taken to have stalled

    def steps_left(self, steps: int) -> int:
        return int(min(self.max_iter - steps, 2**62))

    def reached(self, steps: int) -> Reason | None:
        if steps >= self.max_iter:
            return "max_iter"
        if steps >= self.patience:
            return "stalled"
        # A problem that starts after the deadline still takes its first steps, so that every
        # class pair has some model.
        return "time_limit" if steps and clock() > self.deadline else None
