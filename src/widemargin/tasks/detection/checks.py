"""Checks on a row's features, for what the training rows never had."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.features.features import Features
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense


@dataclass(frozen=True, eq=False)
class Checks:
    """For each check, the sum of the features from `starts` to `stops` must be within limits."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    lows: NDArray[np.float64]
    highs: NDArray[np.float64]

    def __post_init__(self) -> None:
        is_even = len(self.starts) == len(self.stops) == len(self.lows) == len(self.highs)
        are_spans = is_even and ((self.starts >= 0) & (self.starts < self.stops)).all()
        require(are_spans and (self.stops[:-1] <= self.starts[1:]).all(), "its checks are amiss")

    @classmethod
    def of(cls, rows: list[tuple[int, int, float, float]]) -> Self:
        starts, stops, lows, highs = np.array(rows, float).reshape(-1, 4).T.copy()
        return cls(starts.astype(np.int64), stops.astype(np.int64), lows, highs)

    def __len__(self) -> int:
        return len(self.starts)

    def columns(self, features: Features) -> Array:
        """For each check, the place of its column among those of the features."""
        return features.starts.searchsorted(self.starts, "right") - 1

    def failed(self, X: Matrix) -> Array:
        """For each row and check."""
        if not len(self):
            return np.zeros((X.shape[0], 0), bool)
        places = np.concatenate(list(map(np.arange, self.starts, self.stops)))
        parts = np.ones(len(places)), places, np.append(0, np.cumsum(self.stops - self.starts))
        sums = dense(X @ sp.csc_matrix(parts, shape=(X.shape[1], len(self))))
        return np.asarray((sums < self.lows) | (sums > self.highs))
