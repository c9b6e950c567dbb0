"""Which rows are held out, which are searched, and their folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from widemargin.base.validation import canonical
from widemargin.estimators.tuning.data import Fold
from widemargin.evaluation.repeats import equal_rows, originals
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix
from widemargin.tables.targets import places_among

_FOLDS = 5
_HELD_OUT_ONE_IN, _MOST_HELD_OUT = 5, 10_000
_FEWEST_TO_HOLD_OUT = 25
_MANY_COPIES = 1 / 3  # of the rows; a table may well hold fewer, and so will its later rows
_FIRST_OF_A_CLASS = 10  # rows that even the smallest sample has, where a class has them


@dataclass(frozen=True)
class WholeTable:
    """A table of which only a sample is at hand."""

    rows: int
    sought: Array  # the numbers of the sample's rows that were not drawn at random
    labels: Mapping[str, int]  # the rows of each, as it was typed

    def sizes(self, classes: Array) -> Array:
        places, counts = np.array(places_among(classes, self.labels)), [*self.labels.values()]
        return np.bincount(places + 1, counts, len(classes) + 1)[1:].astype(np.int64)


def _ranks(codes: Array) -> tuple[Array, Array]:
    """Each row's place within its class, and the size of that class."""
    sizes, ranks = np.bincount(codes), np.empty(len(codes), np.intp)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    ranks[np.argsort(codes, kind="stable")] = np.arange(len(codes)) - starts
    return ranks, sizes[codes]


def shuffled(codes: Array) -> Array:
    """The rows in a fixed order, any start of which has the classes in about their proportions."""
    order = np.random.default_rng(0).permutation(len(codes))
    ranks, sizes = _ranks(codes[order])
    keys = np.where(ranks < _FIRST_OF_A_CLASS, ranks - _FIRST_OF_A_CLASS, ranks / sizes)
    return order[np.argsort(keys, kind="stable")]


def split(codes: Array) -> tuple[Array, Array]:
    """The rows for the search, shuffled, and those that it must never see."""
    order = shuffled(codes)
    if len(codes) < _FEWEST_TO_HOLD_OUT:
        return order, order[:0]
    period = max(_HELD_OUT_ONE_IN, -(-len(codes) // _MOST_HELD_OUT))
    held = _ranks(codes[order])[0] % period == period - 1
    return order[~held], np.sort(order[held])


@dataclass(frozen=True)
class Sample:
    """Rows in the order of `shuffled`, so that a larger sample holds a smaller and its folds."""

    X: Matrix
    y: Array  # numbers, or places among the classes
    weights: Array
    classes: int  # 0 for regression

    def __len__(self) -> int:
        return len(self.y)

    def first(self, rows: int) -> Self:
        if rows >= len(self):
            return self
        return replace(self, X=self.X[:rows], y=self.y[:rows], weights=self.weights[:rows])

    @cached_property
    def _originals(self) -> tuple[Array, Array]:
        """The rows that are dealt among the folds, and which of those each row follows."""
        X, everything = canonical(self.X), np.arange(len(self))
        if (first := originals(X, equal_rows(X), self.y)) is None:
            return everything, everything
        rows, owners = np.unique(first, return_inverse=True)
        return (rows, owners) if len(rows) < (1 - _MANY_COPIES) * len(self) else (everything,) * 2

    def folds(self) -> list[Fold]:
        """Each has every class to train on, so a class's only row is never tested."""
        rows, owners = self._originals
        ranks, sizes = _ranks(self.y[rows] if self.classes else np.zeros(len(rows), np.intp))
        count = _FOLDS if self.classes else min(_FOLDS, len(rows) // 2)
        if count < 2:
            return []
        places = np.where(sizes > 1, ranks % count, -1)[owners]
        tests = (places == fold for fold in range(count))
        return [Fold(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests if test.any()]
