"""Series on their steps, laid end to end, so that windows of many can be cut at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from widemargin.native.memory import Array


@dataclass(frozen=True)
class Panel:
    """Each series has a cell for every step of its past, and then `horizon` empty ones.

    A forecast is made from an origin: the cell of the last value that it may know.
    """

    values: Array  # NaN where there is none
    positions: Array  # of the cells, in the calendar
    owners: Array  # the series of each cell
    firsts: Array  # the first cell of each series
    lasts: Array  # the cell of its last value
    horizon: int
    has_calendar: bool  # without one, a position says nothing of the place in a season

    @classmethod
    def of(
        cls, series: Array, positions: Array, values: Array, horizon: int, has_calendar: bool = True
    ) -> Self:
        """From values that are sorted by series and position. Those of one step are averaged."""
        starts = np.flatnonzero(np.diff(series, prepend=-1))
        begins, ends = positions[starts], positions[np.append(starts[1:], len(series)) - 1]
        sizes = ends - begins + 1 + horizon
        firsts = np.cumsum(sizes) - sizes
        owners = np.repeat(np.arange(len(sizes)), sizes)
        cells = (firsts - begins)[series] + positions
        counts = np.bincount(cells, minlength=len(owners))
        means = np.bincount(cells, values, len(owners)) / np.where(counts > 0, counts, np.nan)
        places = np.arange(len(owners)) - (firsts - begins)[owners]
        return cls(means, places, owners, firsts, firsts + ends - begins, horizon, has_calendar)

    @property
    def lengths(self) -> Array:
        return np.asarray(self.lasts - self.firsts + 1)

    def cells(self, series: Array, positions: Array) -> Array:
        return np.asarray((self.firsts - self.positions[self.firsts])[series] + positions)

    def ahead(self, origins: Array) -> Array:
        return np.asarray(origins[:, None] + np.arange(1, self.horizon + 1))

    def bounded(self, values: Array, origins: Array) -> Array:
        """What had never been negative by a forecast's origin is not forecast negative."""
        negatives = np.cumsum(np.append(0, self.values < 0))
        is_signed = negatives[origins + 1] > negatives[self.firsts[self.owners[origins]]]
        return np.where(is_signed, values, np.maximum(values, 0))

    def naive(self, origins: Array, steps: Array, season: int = 1) -> Array:
        """The last known value at the same point of the season, or else the last of all."""
        cells = origins + steps + (-steps // season) * season
        cells = np.where(cells < self.firsts[self.owners[origins]], origins, cells)
        latest = np.where(np.isnan(self.values), 0, np.arange(len(self.values)))
        return np.asarray(self.values[np.maximum.accumulate(latest)[cells]])


def interpolated(values: Array, known: Array) -> Array:
    """Along each row, whose first and last entries must be known."""
    if known.all():
        return values
    places = np.flatnonzero(known)
    return np.interp(np.arange(values.size), places, values.flat[places]).reshape(values.shape)
