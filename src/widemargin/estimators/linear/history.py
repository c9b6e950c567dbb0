"""What a model keeps of the rows that it has learnt, so that `partial_fit` can add to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from widemargin.backends.design import Design
from widemargin.estimators.common.labels import Labels, Tally, tally_of
from widemargin.native.memory import Array
from widemargin.native.row_copies import copied_rows, matrix_of
from widemargin.native.rows import Matrix, Rows
from widemargin.native.threads import single_threaded_blas
from widemargin.solvers.fewer_rows.merging import merged, merged_sample
from widemargin.solvers.fewer_rows.thinning import calibrated, quick_sample, thorough_sample
from widemargin.solvers.least_squares.running import Root

MOST_ENTRIES = 1 << 23  # 64 MB of dense rows, or 96 MB of sparse ones
_FEWEST_ROWS, _ROWS_A_COEFFICIENT = 50_000, 100  # more would only slow each batch
_FILL = 0.8  # of the room, so that a few more batches fit before the next reduction
_ROWS_TO_SAMPLE = 1.5  # for each coefficient. Where fewer fit, means of rows do better.
# Most fits are never continued, and a program may hold thousands, so they keep less.
_FIT_SHARE, _FIT_ENTRIES = 1 / 8, (1 << 17, 1 << 20)  # of X, and the least and most that comes to
_FIT_ROWS, _FIT_ROWS_A_COEFFICIENT = 2000, (5, 20)  # the least that will do, and plenty
_FOR_MEANS = 1 << 15  # entries, or so, of a sample that is only to give a few means
_ROUNDS, _FIT_ROUNDS = 2, 6  # of calibration. A smaller sample needs more, and has them only once.


class Solved(NamedTuple):
    """A finished fit to rows that are in memory."""

    design: Design
    X: Rows
    labels: Labels | None
    outputs: int
    beta: Callable[[], Array]  # with a column for each output
    pull: Array | None  # A' beta, if that is known without a pass over the rows
    # Means can stand for rows if their features are the rows' mean features, and if the penalty
    # has no kinks: an L1 penalty would fit a few means with as few columns.
    can_merge: bool
    # A record outlives the fit, so these two must hold no rows.
    design_of: Callable[[Matrix], Design]  # for copies of some rows of X
    as_given: Callable[[Matrix], Matrix] = lambda X: X  # undoes a design's changes to those


class KeptRows(NamedTuple):
    X: Matrix
    y: Array
    weights: Array


class RowHistory(NamedTuple):
    kept: KeptRows | Root
    is_exact: bool = True  # or else the rows were reduced at some time
    tally: Tally | None = None  # of all the rows. A class that has had none has no weight.
    batches: int = 0  # that `partial_fit` has added


@dataclass(frozen=True)
class FitRecord:
    """What a plain fit keeps. All the work that can wait is left to `history`."""

    history: Callable[[], RowHistory]

    def __reduce__(self) -> Any:
        """Whoever only calls `fit` does not expect a pickle to give the training rows away."""
        return type(None), ()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing ever changes it


class _Extent(NamedTuple):
    """Of the rows that have any weight."""

    rows: int
    entries: int
    coefficients: int

    @classmethod
    def of(cls, solved: Solved, weights: Array) -> "_Extent":
        X, rows = solved.X, len(weights) if weights.min() > 0 else int(np.count_nonzero(weights))
        entries = len(X.values) if rows == len(weights) else np.sum(_entries(X) * (weights > 0))
        return cls(rows, int(entries), solved.design.width * solved.outputs)

    @property
    def most_rows(self) -> int:
        return max(_FEWEST_ROWS, _ROWS_A_COEFFICIENT * self.coefficients)

    def fits(self, room: float) -> bool:
        return self.entries <= room and self.rows <= self.most_rows

    def rows_in(self, room: float) -> float:
        return room * self.rows / max(self.entries, 1)


def _entries(X: Rows) -> Any:
    return np.diff(X.starts) if X.is_sparse else X.width


def _tally(labels: Labels, y: Array, weights: Array) -> Tally:
    """It includes a class that `class_weight` leaves out, as later batches will."""
    if labels.weights is weights or labels.weights.all():
        return Tally(labels.classes, labels.totals)
    classes, totals = tally_of(y, weights)
    return Tally(classes[totals > 0], totals[totals > 0])


def _whole(solved: Solved, y: Array, weights: Array) -> Callable[[], KeptRows]:
    """The rows that have any weight are copied at once."""
    rows, as_given = np.flatnonzero(weights > 0), solved.as_given
    X, y, weights = copied_rows(solved.X, rows), y[rows], weights[rows]
    return lambda: KeptRows(as_given(matrix_of(X)), y, weights)


def _mixed_targets(mixing: Matrix, y: Array, *, are_classes: bool) -> Array:
    if are_classes:  # each mean is of one class
        return np.asarray(y[mixing.indices[mixing.indptr[:-1]]])
    return np.asarray(mixing @ np.asarray(y, np.float64))


def history_of(solved: Solved, y: Array, weights: Array, *, seed: int) -> RowHistory:
    """After a batch: all the rows, or fewer that stand for them."""
    X, labels, extent = matrix_of(solved.X), solved.labels, _Extent.of(solved, weights)
    if extent.fits(MOST_ENTRIES):
        return RowHistory(_whole(solved, y, weights)())
    room, beta = _FILL * MOST_ENTRIES, solved.beta()
    costs, codes = (weights, None) if labels is None else (labels.weights, labels.codes)
    if solved.can_merge and extent.rows_in(room) < _ROWS_TO_SAMPLE * extent.coefficients:
        X, mixing, costs = merged(X, beta, costs, codes, room)
        y = _mixed_targets(mixing, y, are_classes=labels is not None)
    else:
        shares = np.maximum(_entries(solved.X) / room, 1 / int(_FILL * extent.most_rows))
        data = solved.design, beta, costs, codes, np.broadcast_to(shares, len(y))
        rows, sample = thorough_sample(*data, seed=seed)
        pull = solved.design.transposed_times(beta)
        costs = calibrated(solved.design.take_rows(rows), sample, pull, _ROUNDS)
        X, y = X[rows], y[rows]
    if labels is not None:  # the multipliers may change, as "balanced" ones do with every batch
        costs /= labels.multipliers[labels.classes.searchsorted(y)]
    return RowHistory(KeptRows(solved.as_given(X), y, costs), is_exact=False)


def record_of(solved: Solved, y: Array, weights: Array) -> FitRecord:
    """After a plain fit, which pays only for drawing and copying the rows."""
    labels, extent, room = solved.labels, _Extent.of(solved, weights), float(MOST_ENTRIES)
    tally, design_of, as_given = (
        labels and _tally(labels, y, weights),
        solved.design_of,
        solved.as_given,
    )
    fewest, plenty = (extent.coefficients * each for each in _FIT_ROWS_A_COEFFICIENT)
    little = min(max(_FIT_SHARE * extent.entries, _FIT_ENTRIES[0]), _FIT_ENTRIES[1])
    # A few means have the very solution of all the rows, if it is one linear function.
    is_single = solved.can_merge and solved.outputs == 1
    if is_single or extent.rows_in(little) >= fewest:
        room = little
    if extent.fits(room):
        whole = _whole(solved, y, weights)
        return FitRecord(lambda: RowHistory(whole(), tally=tally))

    count = min(extent.rows_in(room), max(_FIT_ROWS, plenty))
    merges = solved.can_merge and extent.rows_in(room) < _ROWS_TO_SAMPLE * extent.coefficients
    means_room = _FILL * MOST_ENTRIES / (4 if is_single else 1)  # more gain it nothing
    if merges and is_single:
        count = min(count, max(extent.rows_in(_FOR_MEANS), count / 4))
    costs, codes = (weights, None) if labels is None else (labels.weights, labels.codes)
    beta, kinds = solved.beta(), 2 if labels is None else len(labels.classes)
    rows, sample = quick_sample(beta, costs, codes, kinds, count)
    drawn, y = copied_rows(solved.X, rows), y[rows]
    by_class = labels and (labels.classes, labels.multipliers)
    if (pull := solved.pull) is None:
        with single_threaded_blas():
            pull = solved.design.transposed_times(beta)

    def history() -> RowHistory:
        X = matrix_of(drawn)
        if merges:
            kept, mixing, costs = merged_sample(X, design_of(X), sample, pull, means_room)
            targets = _mixed_targets(mixing, y, are_classes=tally is not None)
        else:
            kept, targets, costs = X, y, calibrated(design_of(X), sample, pull, _FIT_ROUNDS)
        if by_class is not None:
            costs /= by_class[1][by_class[0].searchsorted(targets)]
        return RowHistory(KeptRows(as_given(kept), targets, costs), False, tally)

    return FitRecord(history)
