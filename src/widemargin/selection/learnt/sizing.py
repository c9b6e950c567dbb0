"""How much work a learnt kernel gets. Like the rest of the plan, it follows from sizes alone."""

import math
from dataclasses import dataclass
from typing import Self

from widemargin.selection.plan import FEWEST_ROWS, Plan
from widemargin.solvers.kernel_learning.learner import Schedule

# From the most thorough. The folds of a comparison get a quicker one, which understates the model.
_SCHEDULES = tuple(Schedule(*s) for s in [(100, 512, 0.2), (60, 256, 0.25), (30, 128, 0.3)])
_QUICK_SCHEDULES = Schedule(40, 256, 0.3), Schedule(20, 128, 0.35)
# Even small batches meet each row of a small table several times, so only its last need be large.
_SMALL_TABLE, _SMALL_TABLE_SCHEDULE = 5000, Schedule(100, 480, 0.2, rough_steps=60)
_LEARNING, _QUICK_LEARNING, _SOLVING, _FACTORING = 0.1, 0.03, 0.3, 0.1  # shares of the time limit
_FEW_ROWS = 256  # with which every batch is the same, and fewer steps will do
_MOST_EXACT, _MOST_EXACT_FRUGAL = 24_000, 7000  # rows, whose matrix takes 1,100 and 100 MB
_FEWEST_LANDMARKS, _USUAL_LANDMARKS, _MOST_LANDMARKS = 200, 1000, 2500
_STORED_ENTRIES = 150_000_000  # of the kernel between the rows and the landmarks
_MOST_ENTRIES = 150_000_000  # of the features: 1.2 GB
_FEATURES_OF_AN_INPUT = 4  # itself, and a warp for each term


@dataclass(frozen=True)
class Sizing:
    plan: Plan
    count: int  # of the table's rows
    width: int  # about how many numbers and codes the kernel weighs
    most_exact: int  # rows, up to which every row is a vector

    @classmethod
    def of(cls, plan: Plan, count: int, width: int, *, frugal: bool) -> Self:
        affordable = math.sqrt(_SOLVING * plan.budget / cls(plan, count, width, 0).pair_cost)
        most = _MOST_EXACT_FRUGAL if frugal else _MOST_EXACT
        return cls(plan, count, width, int(max(min(affordable, most), FEWEST_ROWS)))

    @property
    def pair_cost(self) -> float:
        """n rows cost an exact fit n**2 times this."""
        return 8 + 0.15 * self.width + 2 * self.plan.outputs + 10 * (self.plan.classes == 2)

    @property
    def _entry_cost(self) -> float:
        """Of one row against one landmark, over all the passes."""
        return 4 + 0.6 * self.width + self.plan.outputs

    def schedule(self, rows: int) -> Schedule:
        first = _SMALL_TABLE_SCHEDULE if self.count <= _SMALL_TABLE else _SCHEDULES[0]
        return self._afforded((first, *_SCHEDULES[1:])[rows <= _FEW_ROWS :], rows, _LEARNING)

    def quick_schedule(self, rows: int) -> Schedule:
        return self._afforded(_QUICK_SCHEDULES, rows, _QUICK_LEARNING)

    def _afforded(self, schedules: tuple[Schedule, ...], rows: int, share: float) -> Schedule:
        cheap = (s for s in schedules if s.cost(rows, self.width) <= share * self.plan.budget)
        return next(cheap, schedules[-1])

    @property
    def affords_learning(self) -> bool:
        """Whether even the quickest learning, in five folds, leaves time for other models."""
        cost = _QUICK_SCHEDULES[-1].cost(self.count, self.width)
        return cost <= _QUICK_LEARNING * self.plan.budget

    @property
    def landmarks(self) -> int:
        """For a fit that is not exact."""
        wanted = min(max(_STORED_ENTRIES / self.count, _USUAL_LANDMARKS), _MOST_LANDMARKS)
        by_passes = _SOLVING * self.plan.budget / (self.count * self._entry_cost)
        by_factors = (_FACTORING * self.plan.budget / 0.4) ** (1 / 3)
        return int(max(min(wanted, by_passes, by_factors, self.most_exact / 2), _FEWEST_LANDMARKS))

    def rows_within(self, share: float) -> int:
        if self.count <= self.most_exact:
            return self.count
        cost = self.landmarks * self._entry_cost + 100 * self.width
        held = _MOST_ENTRIES / (_FEATURES_OF_AN_INPUT * self.width)
        return int(max(min(share * self.plan.budget / cost, held), self.most_exact))
