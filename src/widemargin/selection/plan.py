"""How many rows each step can afford.

The plan follows from sizes alone and never from a clock, so one file always gives one model. Its
costs are rough nanoseconds on one core.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from widemargin.native.rows import Matrix, is_sparse

# Shares of the time limit. Few problems use any of them in full.
TUNING, RUN_OFF, LAST_FIT, CHECKING_FIT = 0.15, 0.15, 0.4, 0.15
NEARLY_ALL = 0.9  # of the rows, at which the plan stretches to take them all
FITS_IN_FOLDS, _SOLVES_IN_BLOCKS = 4, 5
FEWEST_ROWS, _FEWEST_PER_CLASS = 300, 10
MOST_COMPARED = 50_000  # more rows would not change a choice
_MOST_ENTRIES, _FRUGAL_ENTRIES = 50_000_000, 10_000_000  # of the features: 400 and 80 MB
_MOST_COEFFICIENTS, MOST_PAIRED_CLASSES = 10_000_000, 100

RowsWithin = Callable[[float], int]  # the rows that one fit can take in a share of the time limit


class Effort(NamedTuple):
    """What a kernel SVM takes for each row: support vectors, and steps of its solver."""

    support: float
    steps: float

    @classmethod
    def of(cls, fitted: Any) -> Self:
        """Coarsely, because the number of threads can move the counts a little."""
        counts = len(fitted.support_), fitted.certificate_.iterations
        shares = (max(count / fitted.shape_fit_[0], 0.01) for count in counts)
        return cls(*(2 ** (round(2 * math.log2(share)) / 2) for share in shares))


HARDEST = Effort(1.0, 64.0)


@dataclass(frozen=True)
class Plan:
    seconds: float
    classes: int  # 0 for regression
    width: int
    entries: float  # stored for each row
    sparse: bool
    room: int = _MOST_ENTRIES

    @classmethod
    def of(cls, sample: Matrix, classes: int, seconds: float, *, frugal: bool = False) -> Self:
        (rows, width), sparse = sample.shape, is_sparse(sample)
        entries = max(sample.nnz / rows, 1) if sparse else width
        return cls(
            min(seconds, 1e9),
            classes,
            width,
            entries,
            sparse,
            _FRUGAL_ENTRIES if frugal else _MOST_ENTRIES,
        )

    @property
    def budget(self) -> float:
        return 1e9 * self.seconds

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    @property
    def is_too_wide(self) -> bool:
        """For a linear model."""
        return self.width * self.outputs > _MOST_COEFFICIENTS

    @property
    def kernel_entry(self) -> float:
        return 0.6 + min(0.03 * self.width, 0.9 * self.entries)

    def rows(self, affordable: float, copies: int = 1) -> int:
        """No more than memory holds, and no fewer than are of any use."""
        held = self.room / (copies * self.entries * (1.5 if self.sparse else 1))
        return int(max(min(affordable, held), FEWEST_ROWS, _FEWEST_PER_CLASS * self.classes))

    def kernel_rows(self, effort: Effort, share: float) -> int:
        """n rows cost an SVM a n**2 + b n: kernel values, and steps that slow as n grows."""
        a = effort.support * (1 + self.kernel_entry) + 0.07 * effort.steps
        b = 2500 * effort.steps + 1000 * max(self.classes - 2, 0)
        return self.rows((math.sqrt(b * b + 4 * a * share * self.budget) - b) / (2 * a))

    def affords_folds(self, least: float) -> bool:
        """Given the least that one fit can cost."""
        is_cheap = FITS_IN_FOLDS * least <= (TUNING + RUN_OFF) * self.budget
        return is_cheap or self.classes <= MOST_PAIRED_CLASSES

    def run_off_rows(self, within: RowsWithin) -> int:
        """For one setting in every fold."""
        return min(within(RUN_OFF / FITS_IN_FOLDS), MOST_COMPARED)

    def last_rows(self, within: RowsWithin, rows: int) -> int:
        return rows if within(LAST_FIT) >= NEARLY_ALL * rows else within(LAST_FIT)

    def affords_in_blocks(self, within: RowsWithin, rows: int) -> bool:
        """An exact SVM of rows that are never gathered is solved again as its working set grows."""
        return rows <= within(LAST_FIT / _SOLVES_IN_BLOCKS)
