"""What a model keeps of the rows that it has learnt, so that `partial_fit` can add to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from widemargin.backends.design import Design
from widemargin.estimators.common.labels import Labels, Tally
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, is_sparse
from widemargin.solvers.least_squares.running import Root
from widemargin.solvers.linear.merging import merged
from widemargin.solvers.linear.thinning import thinned

MOST_ENTRIES = 1 << 23  # 64 MB of dense rows, or 96 MB of sparse ones
_FEWEST_ROWS, _ROWS_A_COEFFICIENT = 50_000, 100  # more would only slow each batch
_FILL = 0.8  # of the room, so that a few more batches fit before the next reduction
_ROWS_TO_SAMPLE = 1.5  # for each coefficient. Where fewer fit, means of rows do better.
# Most fits are never continued, and a program may hold thousands, so they keep less.
_FIT_SHARE, _FIT_ENTRIES = 1 / 8, (1 << 17, 1 << 20)  # of X, and the least and most that comes to
_FIT_ROWS, _FIT_ROWS_A_COEFFICIENT = 2000, (5, 20)  # the least that will do, and plenty


class Solved(NamedTuple):
    """A finished fit to rows that are in memory."""

    design: Design
    beta: Array  # up to a factor, with a column for each output
    labels: Labels | None
    X: Matrix
    as_given: Callable[[Matrix], Matrix] = lambda X: X  # undoes a design's changes to some rows
    is_linear: bool = True  # so that the features of a mean of rows are the mean of theirs


class KeptRows(NamedTuple):
    X: Matrix
    y: Array
    weights: Array


@dataclass(frozen=True)
class RowHistory:
    kept: KeptRows | Root
    is_exact: bool = True  # or else the rows were reduced at some time
    tally: Tally | None = None  # of all the rows. A class that has had none has no weight.
    batches: int = 0  # that `partial_fit` has added

    def __reduce__(self) -> Any:
        """Whoever only calls `fit` does not expect a pickle to give the training rows away."""
        if not self.batches:
            return type(None), ()
        return RowHistory, (self.kept, self.is_exact, self.tally, self.batches)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing ever changes it


def history_of(solved: Solved, y: Array, weights: Array, *, seed: int, thrifty: bool) -> RowHistory:
    """All the rows, or fewer that stand for them. A plain fit is `thrifty`."""
    X, labels, counted = solved.X, solved.labels, np.count_nonzero(weights)
    coefficients = solved.design.width * solved.beta.shape[1]
    most_rows = max(_FEWEST_ROWS, _ROWS_A_COEFFICIENT * coefficients)
    entries = np.diff(X.indptr) if is_sparse(X) else X.shape[1]
    size = int(np.sum(entries * (weights > 0))) if counted < len(y) else X.size
    rows_an_entry, room = counted / max(size, 1), float(MOST_ENTRIES)
    if thrifty:
        little = float(np.clip(_FIT_SHARE * size, *_FIT_ENTRIES))
        # A few means have the very solution of all the rows, if it is one linear function.
        is_single = solved.is_linear and solved.beta.shape[1] == 1
        if is_single or little * rows_an_entry >= _FIT_ROWS_A_COEFFICIENT[0] * coefficients:
            room = little
    tally = labels and Tally(labels.classes, labels.totals)
    if size <= room and counted <= most_rows:
        rows = np.flatnonzero(weights)
        return RowHistory(KeptRows(solved.as_given(X[rows]), y[rows], weights[rows]), tally=tally)
    if not thrifty:
        room, most_rows = _FILL * room, int(_FILL * most_rows)
    else:
        most_rows = max(_FIT_ROWS, _FIT_ROWS_A_COEFFICIENT[1] * coefficients)
    costs, codes = (weights, None) if labels is None else (labels.weights, labels.codes)
    if solved.is_linear and room * rows_an_entry < _ROWS_TO_SAMPLE * coefficients:
        X, mixing, costs = merged(X, solved.beta, costs, codes, room, quick=thrifty)
        rows = mixing.indices[mixing.indptr[:-1]]
        y = mixing @ np.asarray(y, np.float64) if labels is None else y[rows]
    else:
        shares = np.broadcast_to(np.maximum(entries / room, 1 / most_rows), len(y))
        data = solved.design, solved.beta, costs, codes, shares
        rows, costs = thinned(*data, seed=seed, by_length=not thrifty)
        X, y = X[rows], y[rows]
    if labels is not None:  # the multipliers may change, as "balanced" ones do with every batch
        costs /= labels.multipliers[labels.codes[rows]]
    return RowHistory(KeptRows(solved.as_given(X), y, costs), False, tally)
