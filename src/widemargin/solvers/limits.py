"""When a solver must stop short of the optimum."""

import math
from dataclasses import dataclass, replace

from widemargin.native.jit import clock
from widemargin.solvers.certificate import Reason

_FEWEST_STEPS_TO_STALL, _STEPS_PER_ROW_TO_STALL = 10_000_000, 1000


@dataclass(frozen=True)
class Limits:
    max_iter: float = math.inf
    deadline: float = math.inf  # on `clock`
    patience: float = math.inf  # the steps after which a solver is taken to have stalled

    def for_rows(self, count: int) -> "Limits":
        """These limits, with no more patience than a problem of this size deserves."""
        most = max(_FEWEST_STEPS_TO_STALL, _STEPS_PER_ROW_TO_STALL * count)
        return replace(self, patience=min(self.patience, most))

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
