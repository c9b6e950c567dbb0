"""What a fit has learnt, and the forecasts and intervals that follow from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.native.memory import Array
from widemargin.tasks.forecasting.bases import NO_SIZE, bases_of
from widemargin.tasks.forecasting.correction import Correction, OriginPairs
from widemargin.tasks.forecasting.known import Effects
from widemargin.tasks.forecasting.panel import Panel

QUANTILES = np.linspace(0, 1, 201)
_BLOCK_STEPS = 1 << 17


@dataclass(frozen=True)
class Learnt:
    """What a forecaster keeps beside its `Correction`."""

    periods: tuple[float, ...]
    shared: tuple[NDArray[np.float64], ...]  # the series' mean season, for each period
    effects: Effects
    usual_noise: float  # as a share of a series' size
    svr_share: float  # the share of the SVR's correction that is applied
    growth: NDArray[np.float64]  # of the scaled error, step by step
    error_quantiles: NDArray[np.float64]  # quantiles of the error, in units of that
    sample_size: float  # about how many independent errors those come from

    def __post_init__(self) -> None:
        sizes = [round(period) for period in self.periods]
        is_whole = sizes == [len(each) for each in self.shared] and min(sizes, default=2) > 1
        require(is_whole, "its seasons do not suit their periods")
        has_quantiles = len(self.error_quantiles) == len(QUANTILES)
        require(has_quantiles and len(self.growth) and self.sample_size > 0, "it lacks its errors")

    def half_widths(self, steps: Array, level: float) -> Array:
        """Half the width of each step's interval, in scaled units. A later step's is wider."""
        tested = len(self.growth)
        growth = self.growth[np.minimum(steps, tested) - 1] * np.sqrt(np.maximum(steps / tested, 1))
        share = level + (1 - level) * min(level / (1 - level) / self.sample_size, 1) / 2
        return np.asarray(growth * np.interp(share, QUANTILES, self.error_quantiles))


def predict(
    learnt: Learnt, correction: Correction, panel: Panel, numbers: Array, chosen: Array
) -> tuple[Array, Array]:
    """The forecasts of the `chosen` steps after each series' last value, and their scales."""
    effects, found = learnt.effects.each(numbers, panel), []
    known, total = known_features(learnt.effects, numbers, effects), effects.sum(axis=1)
    shared, wanted = [each[None] for each in learnt.shared], np.flatnonzero(chosen.any(axis=1))
    for rows in np.array_split(wanted, min(-(-chosen.size // _BLOCK_STEPS), len(wanted))):
        origins, periods = panel.lasts[rows], learnt.periods
        bases = bases_of(panel, origins, periods, total, shared, np.zeros(len(rows), np.intp))
        pairs = OriginPairs.of(
            panel, origins, bases, chosen[rows], periods, known, learnt.usual_noise
        )
        base, change = correction.parts(pairs)
        values = panel.bounded(base + learnt.svr_share * change, pairs.origins)
        has_size = np.repeat(bases.sizes > NO_SIZE, chosen[rows].sum(axis=1))
        found.append((values * has_size, pairs.scales * has_size))
    values, scales = map(np.concatenate, zip(*found, strict=True))
    return values, scales


def known_features(effects: Effects, numbers: Array, each: Array) -> Array:
    """The whole effect, and each column. A category stands as its effect."""
    if not effects.columns:
        return numbers
    are_numbers = np.array([column.levels is None for column in effects.columns])
    return np.column_stack([10 * each.sum(axis=1), np.where(are_numbers, numbers, 10 * each)])
