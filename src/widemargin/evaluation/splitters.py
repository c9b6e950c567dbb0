"""Which rows a model is tested on, and which it may learn from first."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from widemargin.native.memory import Array

FOLDS = 5
_MOST_HELD_OUT, _FEWEST_TO_HOLD_OUT = 10_000, 25
_FIRST_OF_A_CLASS = 10  # rows that even the smallest sample has, where a class has them
_TIME_CUTS = 0.4, 0.55, 0.7, 0.85  # shares of the rows, after which each time fold starts
_BLOCKS, _TIME_BLOCKS = 30, 8  # for standard errors


class Fold(NamedTuple):
    train: Array
    test: Array


def ranks_within(codes: Array) -> tuple[Array, Array]:
    """Each row's place among those with its code, and how many have that code."""
    sizes, ranks = np.bincount(codes), np.empty(len(codes), np.intp)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    ranks[np.argsort(codes, kind="stable")] = np.arange(len(codes)) - starts
    return ranks, sizes[codes]


def _by_first_row(groups: Array) -> Array:
    """The groups numbered in the order in which they first appear."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[places])


@dataclass(frozen=True, eq=False)
class Splitter:
    """Keeps the classes in proportion, each group on one side, and tests after training in time."""

    strata: Array  # each row's class, or zeros
    groups: Array | None = None
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.strata)

    @property
    def is_random(self) -> bool:
        return self.groups is None and self.times is None

    @property
    def units(self) -> int:
        """How many rows or groups there are."""
        return len(self if self.groups is None else np.unique(self.groups))

    @property
    def has_lasting_groups(self) -> bool:
        """Whether most later rows are of groups that have earlier ones, as with shops' sales."""
        if self.groups is None or self.times is None:
            return False
        folds = replace(self, groups=None).folds()
        known = sum(np.isin(self.groups[test], self.groups[train]).sum() for train, test in folds)
        return bool(2 * known > sum(len(fold.test) for fold in folds))

    def take(self, rows: Array | slice) -> Self:
        parts = self.groups, self.times
        return type(self)(
            self.strata[rows], *(each if each is None else each[rows] for each in parts)
        )

    def shuffled(self) -> Array:
        """The rows in a fixed order, any start of which has the classes in about proportion."""
        order = np.random.default_rng(0).permutation(len(self))
        ranks, sizes = ranks_within(self.strata[order])
        keys = np.where(ranks < _FIRST_OF_A_CLASS, ranks - _FIRST_OF_A_CLASS, ranks / sizes)
        return order[np.argsort(keys, kind="stable")]

    def holdout(self) -> Fold:
        """About a fifth of the rows to test, and shuffled rows to train on. Some may be neither."""
        order = self.shuffled()
        own, period = self.take(order), max(FOLDS, -(-len(self) // _MOST_HELD_OUT))
        if own.times is not None:
            train, test = own._after(1 - 1 / FOLDS, 1, 0)
        else:
            turns, sizes = own._turns()
            # A few large groups give up one of their number, even if that is more than a fifth.
            period = period if self.groups is None else np.minimum(sizes.max(), period)
            test = (turns % period == period - 1) & (sizes > 1)
            train = ~test
        if len(self) < _FEWEST_TO_HOLD_OUT or not own._can_learn(train):
            return Fold(order, order[:0])
        return Fold(order[train], np.sort(order[test][: 2 * _MOST_HELD_OUT]))

    def folds(self, count: int = FOLDS) -> list[Fold]:
        """Rows are dealt in their order, so they should be shuffled. Each fold learns every class.

        So the only row or group of a class is never tested, and a class that starts late lends
        one row to the earlier folds.
        """
        if self.times is None:
            turns, sizes = self._turns()
            count = count if self.strata.any() else min(count, len(self) // 2, sizes.max())
            tests = [(turns % count == fold) & (sizes > 1) for fold in range(count * (count > 1))]
            sides = [(~test, test) for test in tests]
        else:
            spans = zip(_TIME_CUTS, (*_TIME_CUTS[1:], 1), strict=True)
            sides = [self._after(*span, turn) for turn, span in enumerate(spans)]
        firsts = np.unique(self.strata, return_index=True)[1]
        for train, test in sides:
            lent = firsts[~np.isin(self.strata[firsts], self.strata[train])]
            train[lent], test[lent] = True, False
        return [Fold(*map(np.flatnonzero, each)) for each in sides if all(map(np.any, each))]

    def blocks(self) -> Array:
        """For each row, one of a few blocks whose errors are taken to be independent."""
        if self.times is not None and self.groups is None:
            return np.asarray(
                np.sort(self.times).searchsorted(self.times) * _TIME_BLOCKS // len(self)
            )
        units = np.arange(len(self)) if self.groups is None else _by_first_row(self.groups)
        return np.asarray(np.random.default_rng(0).permutation(units.max() + 1)[units] % _BLOCKS)

    def _can_learn(self, train: Array) -> bool:
        return bool(train.sum() > 1 and (np.ptp(self.strata[train]) or not self.strata.any()))

    def _turns(self) -> tuple[Array, Array]:
        """Each row's turn, or its group's, among those of its class, and how many those are."""
        if self.groups is None:
            return ranks_within(self.strata)
        units, rarity = _by_first_row(self.groups), np.bincount(self.strata).argsort().argsort()
        strata = np.full(units.max() + 1, rarity.max())  # a group counts as its rarest class
        np.minimum.at(strata, units, rarity[self.strata])
        turns, sizes = ranks_within(strata)
        return turns[units], sizes[units]

    def _after(self, start: float, stop: float, turn: int) -> tuple[Array, Array]:
        """Tests the rows between two shares of the way through time, and trains on the earlier."""
        assert self.times is not None
        ordered = np.append(np.sort(self.times), np.inf)
        first, last = (ordered[int(share * len(self))] for share in (start, stop))
        first = max(first, ordered[ordered > ordered[0]][0])
        train, test = self.times < first, (self.times >= first) & (self.times < last)
        if self.groups is not None:
            # Groups on both sides of the cut are divided: a third are tested, and the rest train.
            both = np.intersect1d(self.groups[train], self.groups[test])
            is_tested = np.isin(self.groups, both[turn % 3 :: 3])
            train, test = train & ~is_tested, test & (is_tested | ~np.isin(self.groups, both))
        return train, test
