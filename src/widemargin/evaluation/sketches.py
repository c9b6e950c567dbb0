"""Many decision values as a few weighted ones, which is all that a sigmoid needs of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.evaluation.sigmoids import fit_sigmoid
from widemargin.native.memory import Array

_GROUPS = 1000


@dataclass(frozen=True)
class ScoreSketch:
    """The mean and the weight of each run of neighbouring values."""

    values: Array
    weights: Array
    rows: float

    @classmethod
    def of(cls, values: Array, weights: Array) -> "ScoreSketch":
        counted = weights > 0
        return cls(values[counted], weights[counted], int(counted.sum()))._thinned()

    def _thinned(self) -> "ScoreSketch":
        if len(self.values) <= _GROUPS:
            return self
        order = np.argsort(self.values)
        starts = np.arange(_GROUPS) * len(order) // _GROUPS
        weights = np.add.reduceat(self.weights[order], starts)
        sums = np.add.reduceat((self.values * self.weights)[order], starts)
        return ScoreSketch(sums / weights, weights, self.rows)

    def __add__(self, other: "ScoreSketch") -> "ScoreSketch":
        values, weights = np.r_[self.values, other.values], np.r_[self.weights, other.weights]
        return ScoreSketch(values, weights, self.rows + other.rows)._thinned()


def sigmoid_of(first: Sequence[ScoreSketch], second: Sequence[ScoreSketch]) -> tuple[float, float]:
    """The slope and offset for a pair, from all that is known of each of its classes."""
    sketches = [*first, *second]
    values = np.concatenate([sketch.values for sketch in sketches])
    weights = np.concatenate([sketch.weights for sketch in sketches])
    is_first = np.arange(len(values)) < sum(len(sketch.values) for sketch in first)
    counts = sum(sketch.rows for sketch in first), sum(sketch.rows for sketch in second)
    return fit_sigmoid(values, is_first, weights, counts)
