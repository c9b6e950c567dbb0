"""Samples of rows that do not depend on how the rows are ordered or divided into blocks.

Every row has a random key, and a sample is the rows with the least keys in each stratum. So the
sample of two blocks together is the sample of their two samples.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from widemargin.native.matrices import stacked
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix


def seed_of(random_state: Any) -> int:
    """A seed for one fit. None always gives the same."""
    return int(check_random_state(random_state or 0).randint(2**31 - 1))


def scrambled(numbers: Array, seed: int = 0) -> Array:
    """A random-looking key for each whole number, and different for different ones (SplitMix64)."""
    keys = numbers.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(keys ^ (keys >> np.uint64(31)))


class KeyedSample(NamedTuple):
    keys: Array
    strata: Array
    numbers: Array  # of the rows, in the whole data
    targets: Array
    weights: Array
    X: Matrix

    def take(self, rows: Array) -> "KeyedSample":
        return KeyedSample(*(field[rows] for field in self))

    def least(self, quota: int, among: Array | None = None) -> "KeyedSample":
        """So many rows of each stratum, of those given. Rows of one key merge their weights."""
        rows = np.arange(len(self.keys)) if among is None else among
        rows = rows[np.lexsort((self.keys[rows], self.strata[rows]))]
        starts = np.flatnonzero(np.diff(self.keys[rows], prepend=~self.keys[rows[:1]]))
        weights, strata = np.add.reduceat(self.weights[rows], starts), self.strata[rows[starts]]
        wanted = np.arange(len(starts)) - strata.searchsorted(strata) < quota
        return self.take(rows[starts[wanted]])._replace(weights=weights[wanted])

    def joined(self, other: "KeyedSample", quota: int | None = None) -> "KeyedSample":
        """These rows and then the others; with a quota, the sample of them all."""
        keys, strata, numbers, targets, weights = map(
            np.concatenate, zip(self[:-1], other[:-1], strict=True)
        )
        both = KeyedSample(keys, strata, numbers, targets, weights, stacked(self.X, other.X))
        return both if quota is None else both.least(quota)
