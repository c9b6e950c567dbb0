"""A model's record on rows that it never saw, kept so that a report can show where it errs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from widemargin.native.memory import Array
from widemargin.tables.cells.text import cell_text
from widemargin.tables.grids.grid import Places
from widemargin.tables.parsing.columns import Column
from widemargin.tasks.common.blurring import CROWD, crowds, means_by

_WORST_ROWS, _WEAK_SPOTS = 5, 5
_MOST_COLUMNS = 200  # that are searched for weak spots
_BANDS, _FEWEST_IN_A_GROUP = 5, 20
_BEYOND_CHANCE = 3.5  # standard errors, which allows for the many groups that are tried
_TILT = 1e-6  # keeps apart the probabilities that blurring would make equal
_NOTABLE = 1.2  # times the usual loss


@dataclass(frozen=True)
class WeakSpot:
    """Rows that share a value or a band of one column, and in which the model does worse."""

    column: str
    group: str  # in words
    rows: int
    loss: float  # the share that are wrong, or the mean size of the error


@dataclass(frozen=True, eq=False)
class HeldOutRecord:
    """The arrays have an entry for each row, but they are sorted and blurred, and give none away.

    For a classifier, `truth` and `predicted` are places among the classes. `chances` are then the
    probabilities of the second of two classes, or else of each row's prediction. Where there are
    none, the array is empty.
    """

    truth: NDArray[np.float64]
    predicted: NDArray[np.float64]
    chances: NDArray[np.float64]
    worst: tuple[str, ...]  # where the worst misses are, such as "line 12"
    weak_spots: tuple[WeakSpot, ...]
    # Of a regressor: the mean error of always guessing the mean, then its own median error and
    # the error that nine rows in ten are within.
    errors: tuple[float, ...]

    def __post_init__(self) -> None:
        count = len(self.truth)
        is_whole = count == len(self.predicted) > 0 and len(self.chances) in (0, count)
        if not (is_whole and ((self.chances >= 0) & (self.chances <= 1)).all()):
            raise ValueError("its record of held-out rows is not valid")

    @classmethod
    def of(
        cls,
        truth: Array,
        predicted: Array,
        probabilities: Array | None,
        places: Places,
        columns: Sequence[Column],
    ) -> Self:
        """Classes come as integers, and a regressor's values as floats."""
        are_classes = truth.dtype.kind != "f"
        losses = sizes = (truth != predicted) * 1.0 if are_classes else np.abs(truth - predicted)
        chances = np.empty(0)
        if probabilities is not None:
            own = probabilities[np.arange(len(truth)), predicted]
            chances = np.clip(probabilities[:, 1] if probabilities.shape[1] == 2 else own, 0, 1)
            sizes = losses * own  # the surer a wrong answer, the worse
        worst = [k for k in np.argsort(-sizes, kind="stable")[:_WORST_ROWS].tolist() if losses[k]]
        spots = _weak_spots(losses, columns[:_MOST_COLUMNS])
        # A file's name may be a person's, so only a `Gallery` has those.
        where = tuple(map(places.at, worst)) if places.names is None else ()
        return cls.blurred(truth, predicted, chances, where, spots)

    @classmethod
    def blurred(
        cls,
        truth: Array,
        predicted: Array,
        chances: Array,
        worst: tuple[str, ...],
        weak_spots: tuple[WeakSpot, ...],
    ) -> Self:
        """From the rows' own figures. Even a prediction can be worked back to its row's cells."""
        if truth.dtype.kind == "f":
            trivial = np.abs(truth - truth.mean()).mean()
            errors = trivial, *np.quantile(np.abs(truth - predicted), [0.5, 0.9])
            return cls(
                *_dots(truth, predicted), np.empty(0), worst, weak_spots, tuple(map(float, errors))
            )
        order = np.lexsort((truth, predicted, *[chances] * bool(len(chances))))
        classes = truth[order].astype(np.float64), predicted[order].astype(np.float64)
        return cls(*classes, _smoothed(np.sort(chances)), worst, weak_spots, ())


def _dots(truth: Array, predicted: Array) -> tuple[Array, Array]:
    """Each row takes the means of a crowd of rows with like predictions and like errors."""
    count = len(truth)
    bands = np.empty(count, np.intp)
    bands[np.argsort(predicted)] = np.arange(count) * max(math.isqrt(count // CROWD), 1) // count
    order = np.lexsort((truth - predicted, bands))
    groups = crowds(bands[order])
    return means_by(groups, truth[order]), means_by(groups, predicted[order])


def _smoothed(rising: Array) -> Array:
    """Read off a line through the means of crowds. Order and ties stay, and so does the ROC."""
    if not len(rising):
        return np.empty(0)
    groups, ranks = crowds(np.zeros(len(rising))), rising.searchsorted(rising) / len(rising)
    line = np.interp(ranks, means_by(groups, ranks), means_by(groups, rising))
    return np.asarray((1 - _TILT) * line + _TILT * ranks)


def _weak_spots(losses: Array, columns: Sequence[Column]) -> tuple[WeakSpot, ...]:
    """The group of each column that stands out most, if it does so beyond chance."""
    usual, spread = float(losses.mean()), float(losses.std())
    found = []
    for column in columns if spread else ():
        groups = [
            ((loss - usual) * math.sqrt(rows) / spread, WeakSpot(column.name, name, rows, loss))
            for name, rows, loss in _groups(column, losses)
            if loss > _NOTABLE * usual
        ]
        found += sorted(groups, key=lambda each: (-each[0], each[1].group))[:1]
    found.sort(key=lambda each: -each[0])
    return tuple(spot for lead, spot in found[:_WEAK_SPOTS] if lead > _BEYOND_CHANCE)


def _band_name(band: Array, values: Array) -> str:
    """The outer bands are left open, as a column's extremes are single rows' cells."""
    low, high = cell_text(band.min(), 6), cell_text(band.max(), 6)
    if low == high:
        return low
    if band.min() == values.min():
        return f"up to {high}" if band.max() < values.max() else "any value"
    return f"{low} to {high}" if band.max() < values.max() else f"{low} or more"


def _groups(column: Column, losses: Array) -> Iterator[tuple[str, int, float]]:
    gaps, values = column.gaps, column.values
    if column.kind == "category":
        codes = values + 1
    elif column.kind == "number" and not gaps.all():
        edges = np.quantile(values[~gaps], np.arange(1, _BANDS) / _BANDS, method="lower")
        codes = np.where(gaps, 0, 1 + np.unique(edges).searchsorted(values))
    else:
        return
    counts, sums = np.bincount(codes), np.bincount(codes, losses)
    for code in np.flatnonzero(counts >= _FEWEST_IN_A_GROUP).tolist():
        if not code:
            name = "missing"
        elif column.kind == "category":
            name = column.levels[code - 1]
        else:
            name = _band_name(values[codes == code], values[~gaps])
        yield name, int(counts[code]), float(sums[code] / counts[code])
