"""How many rows each step can afford.

The plan follows from sizes alone and never from a clock, so one file always gives one model. Its
costs are rough nanoseconds on one core.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from widemargin.estimators.low_rank.nystroem import ROWS_A_FEATURE
from widemargin.native.rows import Matrix, is_sparse

# Shares of the time limit. Few problems use any of them in full.
_TUNING, _RUN_OFF, _LAST_FIT, _CHECKING_FIT = 0.15, 0.15, 0.4, 0.15
_NEARLY_ALL = 0.9  # of the rows, at which the plan stretches to take them all
_FITS_IN_FOLDS, _FITS_ALONG_C, _SOLVES_IN_BLOCKS = 4, 7, 5
_FEWEST_ROWS, _FEWEST_PER_CLASS = 300, 10
_MOST_COMPARED = 50_000  # more rows would not change a choice
_MOST_ENTRIES, _FRUGAL_ENTRIES = 50_000_000, 10_000_000  # of the features: 400 and 80 MB
_MOST_COEFFICIENTS, _MOST_PAIRED_CLASSES = 10_000_000, 100
_LOW_RANK_FITS = 0.7  # share of the time limit, for all its fits together
_LANDMARKS = 2000, 1400, 1000, 700, 500, 350, 250
_SCANT_LANDMARKS = 175, 125, 90, 64  # only where nothing else takes every row in time
_ROWS_A_LANDMARK = 4  # with fewer, the exact fit is as cheap
_WORTH_LOW_RANK = 1.5  # times the rows of the exact fit
_TRIAL_ONE_IN, _TUNING_ONE_IN = 6, 3  # of the rows, and of the trial's rows
_TRIAL_ROWS_A_LANDMARK, _TUNING_ROWS_A_LANDMARK = 600, 100
_PAIR, _MEETING = 15_000, 1000  # the least cost of a pair of classes, and of each of its rows
_FIRST_STEP = 0.1  # of a linear model's fit
_SCORING, _FEWEST_SCORED = 0.15, 200
WIDTHS = 4  # the most kernels that a low-rank SVM tries


class LowRank(NamedTuple):
    landmarks: int
    rows: int
    trial_rows: int  # for the fit that meets the exact one on the held-out rows

    @property
    def tuning_rows(self) -> int:
        """For each of the fits that choose the kernel's width."""
        most = min(self.trial_rows // _TUNING_ONE_IN, _TUNING_ROWS_A_LANDMARK * self.landmarks)
        return min(max(most, _FEWEST_ROWS), self.trial_rows)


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


EASIEST, HARDEST = Effort(0.01, 0.01), Effort(1.0, 64.0)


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

    def obstacle(self, model: str) -> str | None:
        """Why a model is not worth trying unasked."""
        too_wide = self.width * self._outputs > _MOST_COEFFICIENTS
        if model != "svm":
            return "it would have too many coefficients" if too_wide else None
        too_many = self.classes > _MOST_PAIRED_CLASSES and not too_wide
        return "there are too many pairs of classes" if too_many else None

    def check_classes(self, rows: int) -> None:
        """Refuse a kernel SVM that could not even take its first steps on so many rows in time."""
        fits = self._first_steps(rows) + self._first_steps(min(rows, self._rows(0)))
        least = (fits + _FEWEST_SCORED * self._scored_row) / 1e9
        if self.classes > _MOST_PAIRED_CLASSES and least > self.seconds:
            raise ValueError(
                f"An SVM of {self.classes:,} classes fits {math.comb(self.classes, 2):,} pairs of "
                f"them, which cannot be done within --time-limit {self.seconds:g}. Raise that to "
                f"{math.ceil(least)} or more, or use --model logistic."
            )

    def affords_folds(self, model: str) -> bool:
        """Whether a search could score one candidate. With very many classes it may not."""
        rows = self.tuning_rows(model)
        least = self._first_steps(rows) if model == "svm" else _FIRST_STEP * self._linear_row * rows
        is_cheap = _FITS_IN_FOLDS * least <= (_TUNING + _RUN_OFF) * self._budget
        return is_cheap or self.classes <= _MOST_PAIRED_CLASSES

    def scored_rows(self, model: str) -> float:
        """The most rows to hold out. A kernel classifier couples all its pairs for each."""
        if model != "svm" or not self.classes:
            return math.inf
        return max(_SCORING * self._budget / self._scored_row, _FEWEST_SCORED)

    def tuning_rows(self, model: str) -> int:
        if model != "svm":
            cost = _FITS_IN_FOLDS * _FITS_ALONG_C * self._linear_row / 2  # warm starts halve it
            return min(self._rows(_TUNING * self._budget / cost, copies=5), _MOST_COMPARED)
        solves = 100 if self.classes else 450
        return self._rows(math.sqrt(_TUNING * self._budget / (solves + 3 * self._kernel_entry)))

    def run_off_rows(self, model: str, effort: Effort) -> int:
        """For one candidate in every fold."""
        return min(self._fit_rows(model, effort, _RUN_OFF / _FITS_IN_FOLDS), _MOST_COMPARED)

    def last_rows(self, model: str, effort: Effort, rows: int) -> int:
        affordable = self._fit_rows(model, effort, _LAST_FIT)
        return rows if affordable >= _NEARLY_ALL * rows else affordable

    def affords_in_blocks(self, effort: Effort, rows: int) -> bool:
        """An exact SVM of rows that are never gathered is solved again as its working set grows."""
        return rows <= self._fit_rows("svm", effort, _LAST_FIT / _SOLVES_IN_BLOCKS)

    def checking_rows(self, model: str, effort: Effort) -> int:
        """For the fit that is scored on the held-out rows."""
        return self._fit_rows(model, effort, _CHECKING_FIT)

    def low_rank(self, rows: int, exact_rows: int, rarest: float, *, held: bool) -> LowRank | None:
        """The most landmarks with which every row is affordable; or else a few, on fewer rows.

        `rarest` is the smallest class's share of the rows. Unless the rows are `held` in memory,
        the last fit takes them all, whatever that costs.
        """
        # The exact SVM's trial has about so many rows, since its cost grows with their square.
        rival = exact_rows * math.sqrt(_CHECKING_FIT / _LAST_FIT)

        def size(landmarks: int, taken: int) -> LowRank:
            enough = min(taken / _TRIAL_ONE_IN, _TRIAL_ROWS_A_LANDMARK * landmarks)
            return LowRank(landmarks, taken, self._rows(max(rival, enough)))

        def trials(fit: LowRank) -> float:
            widths = (WIDTHS - 1) * self._low_rank_fit(fit.landmarks, fit.tuning_rows)  # usually
            return widths + self._calibrated_fit(fit.landmarks, fit.trial_rows, rarest)

        most, budget = self._rows(rows) if held else rows, _LOW_RANK_FITS * self._budget
        sizes = [size(count, most) for count in (*_LANDMARKS, *_SCANT_LANDMARKS * held)]
        while held and sizes[-1].rows > exact_rows:
            sizes.append(size(_LANDMARKS[-1], int(_NEARLY_ALL * sizes[-1].rows)))
        for fit in sizes:
            is_worth = fit.rows >= min(rows, _WORTH_LOW_RANK * exact_rows)
            cost = trials(fit) + self._calibrated_fit(fit.landmarks, fit.rows, rarest)
            if is_worth and _ROWS_A_LANDMARK * fit.landmarks <= fit.rows and cost <= budget:
                return fit
        least = LowRank(_LANDMARKS[-1], rows, self._rows(rival))
        return None if held or trials(least) > budget else least

    def _low_rank_fit(self, landmarks: int, rows: int) -> float:
        """A row is in a pair with each other class. Each pair has its own Newton steps.

        Among many rows those start close to the optimum, and few rows enter their Hessians.
        """
        pairs = max(math.comb(self.classes, 2), 1)
        meetings = self.classes - 1 if self.classes else 1.3
        passes = rows * (2000 + landmarks * (40 + 12 * self._kernel_entry))
        hessians = min(rows, 50_000 + rows / 6) * landmarks**2 / 4
        return meetings * (passes + hessians) + pairs * (1e7 + 2 * landmarks**3)

    def _calibrated_fit(self, landmarks: int, rows: int, rarest: float) -> float:
        has_folds = self.classes and rarest * rows < ROWS_A_FEATURE * landmarks  # for probabilities
        return self._low_rank_fit(landmarks, rows) * (2.5 if has_folds else 1)

    def _fit_rows(self, model: str, effort: Effort, share: float) -> int:
        budget = share * self._budget
        if model != "svm":
            return self._rows(budget / self._linear_row)
        # n rows cost a n**2 + b n: their kernel values, and steps that slow as the rows grow.
        a = effort.support * (1 + self._kernel_entry) + 0.07 * effort.steps
        b = 2500 * effort.steps + _MEETING * max(self.classes - 2, 0)
        return self._rows((math.sqrt(b * b + 4 * a * budget) - b) / (2 * a))

    def _first_steps(self, rows: int) -> float:
        """What every pair of classes takes, however late it starts."""
        return _PAIR * math.comb(self.classes, 2) + _MEETING * self.classes * rows

    @property
    def _scored_row(self) -> float:
        return 30 * self.classes**2 + 0.03 * self.classes**3

    def _rows(self, affordable: float, copies: int = 1) -> int:
        held = self.room / (copies * self.entries * (1.5 if self.sparse else 1))
        return int(max(min(affordable, held), _FEWEST_ROWS, _FEWEST_PER_CLASS * self.classes))

    @property
    def _budget(self) -> float:
        return 1e9 * self.seconds

    @property
    def _outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    @property
    def _kernel_entry(self) -> float:
        return 0.6 + min(0.03 * self.width, 0.9 * self.entries)

    @property
    def _linear_row(self) -> float:
        return self._outputs * (500 + min(50 * self.width, 200 * self.entries))
