"""What is known at one time, as features for forecasting a later one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import correlate, detrend, find_peaks

from widemargin.native.memory import Array

_RECENT, _SPANS = (1, 2, 3), (8, 32)  # single lags, and the lengths of recent means
_CLEAR_SEASON = 0.4  # autocorrelation


class LaggedRows(NamedTuple):
    """Forecasts, each made when the last known value is at its origin."""

    origins: Array
    steps: Array

    @property
    def targets(self) -> Array:
        return np.asarray(self.origins + self.steps)


@dataclass(frozen=True)
class Lags:
    """No method but `truth` reads a value after a pair's origin."""

    values: Array  # at each step; a missing one repeats the one before
    known: Array
    horizon: int
    seasons: tuple[int, ...]

    def pairs(self, first: int, end: int, most: int) -> LaggedRows:
        """Up to `most` forecasts from origins at `first` or later, of known values before `end`."""
        total = max(end - 1 - first, 0) * self.horizon
        drawn = np.sort(np.random.default_rng(0).choice(total, min(total, most), replace=False))
        origins, steps = first + drawn // self.horizon, 1 + drawn % self.horizon
        usable = origins + steps < end
        usable[usable] = self.known[(origins + steps)[usable]]
        return LaggedRows(origins[usable], steps[usable])

    def truth(self, pairs: LaggedRows) -> Array:
        return np.asarray(self.values[pairs.targets])

    def naive(self, pairs: LaggedRows, season: int = 1) -> Array:
        """The last known value at the same point of the season."""
        return self._at(pairs.targets - _back(pairs, season))

    def features(self, pairs: LaggedRows, base: Array) -> Array:
        """Differences only, mostly from the `base` forecast, so that a new level is no surprise."""
        now, last = pairs.origins, self.values[pairs.origins]
        columns = [last - base, np.log(pairs.steps)]
        columns += [self._at(now - lag) - last for lag in _RECENT]
        columns += [self._mean(now, span) - last for span in _SPANS]
        for season in self.seasons:
            back, angle = _back(pairs, season), 2 * np.pi * (pairs.targets % season) / season
            usual = self._at(pairs.targets - back)
            cycles = [pairs.targets - back - k * season for k in (1, 2)]
            earlier = [np.where(at < 0, usual, self._at(at)) for at in cycles]
            columns += [usual - base, np.median([usual, *earlier], axis=0) - base]
            columns += [last - self._at(now - back), np.sin(angle), np.cos(angle)]
            span = min(season, _SPANS[-1])
            columns.append(self._mean(now, span) - self._mean(np.maximum(now - back, 0), span))
        return np.column_stack(columns)

    def _at(self, places: Array) -> Array:
        return np.asarray(self.values[np.maximum(places, 0)])

    def _mean(self, ends: Array, span: int) -> Array:
        return np.asarray(np.mean([self._at(ends - lag) for lag in range(span)], axis=0))


def _back(pairs: LaggedRows, season: int) -> Array:
    """The fewest whole seasons that reach from the target back to what is known."""
    return np.asarray(-(-pairs.steps // season) * season)


def season_in(values: Array, longest: int) -> tuple[int, ...]:
    """The period that the values show, if they clearly have one."""
    level = detrend(values)
    if level.std() <= 1e-9 * np.abs(values).max():
        return ()
    likeness = correlate(level, level)[len(level) - 1 :][: longest + 2] / (level @ level)
    peaks, _ = find_peaks(likeness, height=_CLEAR_SEASON, prominence=_CLEAR_SEASON)
    return (int(peaks[likeness[peaks].argmax()]),) if len(peaks) else ()
