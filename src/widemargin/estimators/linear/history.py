"""What a model keeps of the rows that it has learnt, so that `partial_fit` can add to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from widemargin.backends.design import Design
from widemargin.estimators.common.labels import Labels
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows
from widemargin.solvers.least_squares.running import Root
from widemargin.solvers.linear.thinning import Slopes, thinned

MOST_ENTRIES = 1 << 23  # 64 MB of dense rows, or 96 MB of sparse ones
_FEWEST_ROWS, _ROWS_A_COEFFICIENT = 20_000, 100  # more would only slow each batch
_FILL = 0.8  # of the room, so that a few more batches fit before the next thinning
# Most fits are never continued, so they spend less: a small X, or else this share of it.
_FIT_ENTRIES, _FIT_SHARE = 1 << 17, 1 / 8
_FIT_ROWS_A_COEFFICIENT = 5  # a smaller sample cannot have the gradient of all the rows


class Solved(NamedTuple):
    """A finished fit to rows that are in memory."""

    design: Design
    W: Array  # for the design's columns
    stored: Rows  # which tell how much memory each row takes
    take: Callable[[Array], Matrix]  # a copy of some rows, as the caller gave them


class KeptRows(NamedTuple):
    X: Matrix
    y: Array
    weights: Array


@dataclass(frozen=True)
class History:
    kept: KeptRows | Root
    is_exact: bool = True  # or else the rows were thinned at some time
    classes: Array | None = None  # that `partial_fit` was told of
    batches: int = 0  # that `partial_fit` has added

    def __reduce__(self) -> Any:
        """Whoever only calls `fit` does not expect a pickle to give the training rows away."""
        if not self.batches:
            return type(None), ()
        return History, (self.kept, self.is_exact, self.classes, self.batches)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing ever changes it


def history_of(
    solved: Solved,
    rows: tuple[Array, Array],
    weigh: Callable[[], tuple[Labels | None, Slopes]],
    outputs: int,
    batches: int,
) -> History | None:
    """All the rows, or a sample of them. None if a plain fit has no room for one that would do.

    `rows` are the targets and the weights. `weigh` is called only if a sample must be drawn.
    """
    (y, weights), stored = rows, solved.stored
    coefficients = solved.design.width * outputs
    most_rows = max(_FEWEST_ROWS, _ROWS_A_COEFFICIENT * coefficients)
    room = MOST_ENTRIES if batches else max(_FIT_ENTRIES, _FIT_SHARE * len(stored.values))
    entries = np.diff(stored.starts) if stored.is_sparse else np.full(len(y), stored.width)
    shares = np.maximum(entries / min(room, MOST_ENTRIES), 1 / most_rows) * (weights > 0)
    if (needed := shares.sum()) <= 1:
        picked = np.flatnonzero(weights)
        return History(KeptRows(solved.take(picked), y[picked], weights[picked]))
    if not batches and np.count_nonzero(weights) / needed < _FIT_ROWS_A_COEFFICIENT * coefficients:
        return None
    labels, slopes = weigh()
    costs, codes = (weights, None) if labels is None else (labels.weights, labels.codes)
    shares /= _FILL if batches else 1
    picked, new = thinned(solved.design, solved.W, slopes, costs, codes, shares, batches)
    new *= weights[picked] / costs[picked]  # without the classes' multipliers, which may change
    return History(KeptRows(solved.take(picked), y[picked], new), is_exact=False)
