"""How many rows each step can afford.

The plan follows from sizes alone and never from a clock, so one file always gives one model. Its
costs are rough nanoseconds on one core.
"""

import math
from dataclasses import dataclass
from typing import Self

from widemargin.compute.rows import Matrix, is_sparse

# Shares of the time limit. Few problems use any of them in full.
_TUNING, _RUN_OFF, _LAST_FIT = 0.15, 0.15, 0.3
_FITS_IN_FOLDS, _FITS_ALONG_C = 4, 7
_FEWEST_ROWS, _FEWEST_PER_CLASS = 300, 10
_MOST_COMPARED = 50_000  # more rows would not change a choice
_MOST_ENTRIES = 50_000_000  # of the features: 400 MB
_MOST_COEFFICIENTS, _MOST_PAIRED_CLASSES = 10_000_000, 100


@dataclass(frozen=True)
class Plan:
    seconds: float
    classes: int  # 0 for regression
    width: int
    entries: float  # stored for each row
    sparse: bool

    @classmethod
    def of(cls, sample: Matrix, classes: int, seconds: float) -> Self:
        (rows, width), sparse = sample.shape, is_sparse(sample)
        entries = max(sample.nnz / rows, 1) if sparse else width
        return cls(min(seconds, 1e9), classes, width, entries, sparse)

    def obstacle(self, model: str) -> str | None:
        """Why a model is not worth trying unasked."""
        too_wide = self.width * self._outputs > _MOST_COEFFICIENTS
        if model != "svm":
            return "it would have too many coefficients" if too_wide else None
        too_many = self.classes > _MOST_PAIRED_CLASSES and not too_wide
        return "there are too many pairs of classes" if too_many else None

    def tuning_rows(self, model: str) -> int:
        if model != "svm":
            cost = _FITS_IN_FOLDS * _FITS_ALONG_C * self._linear_row / 2  # warm starts halve it
            return min(self._rows(_TUNING * self._budget / cost, copies=5), _MOST_COMPARED)
        solves = 100 if self.classes else 450
        return self._rows(math.sqrt(_TUNING * self._budget / (solves + 3 * self._kernel_entry)))

    def run_off_rows(self, model: str, support: float) -> int:
        """For one candidate in every fold. `support` is the share of rows that are vectors."""
        return min(self._fit_rows(model, support, _RUN_OFF / _FITS_IN_FOLDS), _MOST_COMPARED)

    def last_rows(self, model: str, support: float) -> int:
        return self._fit_rows(model, support, _LAST_FIT)

    def _fit_rows(self, model: str, support: float, share: float) -> int:
        if model != "svm":
            return self._rows(share * self._budget / self._linear_row)
        cost = max(support, 0.01) * ((1 if self.classes else 8) + self._kernel_entry)
        return self._rows(math.sqrt(share * self._budget / cost))

    def _rows(self, affordable: float, copies: int = 1) -> int:
        held = _MOST_ENTRIES / (copies * self.entries * (1.5 if self.sparse else 1))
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
