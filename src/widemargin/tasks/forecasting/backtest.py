"""The errors of forecasts that a model made of values which it had not seen."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from widemargin.native.memory import Array
from widemargin.tasks.forecasting.correction import OriginPairs
from widemargin.tasks.forecasting.panel import Panel

_MOST_BLOCKS, _FEWEST_BLOCKS = 20, 4
_LEAST_GAIN, _CLEAR_GAIN = 0.02, 0.2  # shares of a naive error


@dataclass(frozen=True)
class Backtest:
    """Forecasts of the latest part, from a model of what came before."""

    pairs: OriginPairs
    series: Array
    forecasts: dict[str, Array]  # by "svr", "base", "naive" and "seasonal_naive"
    season: int | None  # of the best seasonal-naive forecast
    span: int  # in steps

    def errors(self, name: str) -> Array:
        return np.asarray(np.abs(self.forecasts[name] - self.pairs.truth))

    def beats(self, rival: str, horizon: int) -> bool:
        """By more than chance. Errors of nearby times move together, so blocks are compared."""
        # Absolute errors would favour a forecast of zero where most values are zero.
        power = 2 if self.pairs.is_intermittent.mean() > 0.5 else 1
        theirs, ours = self.errors(rival) ** power, self.errors("svr") ** power
        gains = (theirs - ours)[np.argsort(self.pairs.positions, kind="stable")]
        blocks = min(self.span // horizon, _MOST_BLOCKS, len(gains))
        if blocks < _FEWEST_BLOCKS and len(np.unique(self.series)) >= _MOST_BLOCKS:
            gains, blocks = (theirs - ours)[np.argsort(self.series)], _MOST_BLOCKS
        if blocks < _FEWEST_BLOCKS:
            return bool(gains.mean() > _CLEAR_GAIN * theirs.mean())
        means = [block.mean() for block in np.array_split(gains, blocks)]
        margin = 2 * np.std(means, ddof=1) / math.sqrt(blocks)
        return bool(gains.mean() > max(margin, _LEAST_GAIN * theirs.mean()))

    def means_by(self, groups: Array) -> tuple[Array, dict[str, Array]]:
        """The groups that were tested, such as steps or series, and the mean errors in each."""
        found, places, counts = np.unique(groups, return_inverse=True, return_counts=True)
        return found, {k: np.bincount(places, self.errors(k)) / counts for k in self.forecasts}

    @classmethod
    def of(
        cls,
        panel: Panel,
        pairs: OriginPairs,
        own: dict[str, Array],
        seasons: tuple[int, ...],
        span: int,
    ) -> Self:
        naive = {each: panel.naive(pairs.origins, pairs.steps, each) for each in (1, *seasons)}
        season = min(seasons, key=lambda k: np.abs(naive[k] - pairs.truth).mean(), default=None)
        forecasts = {name: panel.bounded(values, pairs.origins) for name, values in own.items()}
        forecasts |= {"naive": naive[1], "seasonal_naive": naive[season or 1]}
        return cls(pairs, panel.owners[pairs.origins], forecasts, season, span)
