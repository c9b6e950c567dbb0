"""Many decision values as a few weighted ones, which is all that a sigmoid needs of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.compute.memory import Array
from widemargin.estimators.probabilities import fit_sigmoid

_GROUPS = 1000


@dataclass(frozen=True)
class Digest:
    """The mean and the weight of each run of neighbouring values."""

    values: Array
    weights: Array
    rows: float

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Digest":
        counted = weights > 0
        return cls(values[counted], weights[counted], int(counted.sum()))._thinned()

    def _thinned(self) -> "Digest":
        if len(self.values) <= _GROUPS:
            return self
        order = np.argsort(self.values)
        starts = np.arange(_GROUPS) * len(order) // _GROUPS
        weights = np.add.reduceat(self.weights[order], starts)
        sums = np.add.reduceat((self.values * self.weights)[order], starts)
        return Digest(sums / weights, weights, self.rows)

    def __add__(self, other: "Digest") -> "Digest":
        values, weights = np.r_[self.values, other.values], np.r_[self.weights, other.weights]
        return Digest(values, weights, self.rows + other.rows)._thinned()


def sigmoid_of(first: Sequence[Digest], second: Sequence[Digest]) -> tuple[float, float]:
    """The slope and offset for a pair, from all that is known of each of its classes."""
    digests = [*first, *second]
    values = np.concatenate([digest.values for digest in digests])
    weights = np.concatenate([digest.weights for digest in digests])
    is_first = np.arange(len(values)) < sum(len(digest.values) for digest in first)
    counts = sum(digest.rows for digest in first), sum(digest.rows for digest in second)
    return fit_sigmoid(values, is_first, weights, counts)
