"""The base forecasts from any origins, and the features from which the SVR corrects them.

Each comes from the window of values that ends at its origin, so none can see what follows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from widemargin.native.memory import Array
from widemargin.tasks.forecasting.levels import METHODS, level_forecasts
from widemargin.tasks.forecasting.panel import Panel, interpolated
from widemargin.tasks.forecasting.seasons import season_of, shortest_for, slots_of, without_glitches

_DISCOUNTS = 0.96, 0.75  # of each earlier cycle of a season
CANDIDATES = tuple(product(("added", "multiplied"), _DISCOUNTS, METHODS))

_LEVEL_STEPS = 384  # the latest, to which level and trend are fitted
_CYCLES = 10  # of the longest season, in a window
_EXACT_LENGTHS = 256
_BLOCK_CELLS = 1 << 17
_RECENT, _SPANS = (0, 1, 2), (4, 16)  # single lags, and the lengths of recent means
_LOADING_SPREAD = 0.5  # of one series' response to a shape, about that of the rest
_FEWEST_TO_SHARE = 3  # series
_MANY_ZEROS = 1 / 3  # as a share of a window
NO_SIZE = 1e-100  # of a window of zeros


class Bases(NamedTuple):
    """Each has a row for each origin. Forecasts and features have a column for each step."""

    forecasts: Array  # by each of the `CANDIDATES`
    naive: Array  # from the last value and from each season, without glitches
    features: Array  # in the series' units
    noise: Array  # the usual change from one step to the next, but for the season
    sizes: Array  # the usual size of a value
    lengths: Array
    is_intermittent: Array


@dataclass(frozen=True)
class Relative:
    """A scale on which series of any size are alike: logarithms, unless a value is negative."""

    sizes: Array
    shifts: Array  # that keep values near zero from having huge logarithms
    is_signed: Array

    @classmethod
    def of(cls, windows: Array) -> Self:
        low, high = np.quantile(np.abs(windows), [0.05, 0.97], axis=1, keepdims=True)
        sizes = np.minimum(np.abs(windows), np.where(high > 0, high, np.inf))
        sizes = sizes.mean(axis=1, keepdims=True)
        sizes[sizes == 0] = NO_SIZE
        return cls(sizes, np.maximum(0.25 - low / sizes, 0), windows.min(axis=1, keepdims=True) < 0)

    def to(self, values: Array) -> Array:
        ratios = values / self.sizes
        return np.where(self.is_signed, ratios, np.log(np.maximum(ratios + self.shifts, 1e-3)))

    def back(self, values: Array) -> Array:
        ratios = np.where(self.is_signed, values, np.exp(np.minimum(values, 30)) - self.shifts)
        return np.asarray(ratios * self.sizes)


class _WindowBlock(NamedTuple):
    rows: Array  # among the origins
    cells: Array  # of the past, and then of the steps ahead
    values: Array
    known: Array


def window_length(periods: tuple[float, ...]) -> int:
    return max(_LEVEL_STEPS, round(_CYCLES * max(periods, default=0)))


def _windows(panel: Panel, origins: Array, periods: tuple[float, ...]) -> Iterator[_WindowBlock]:
    """In blocks of one length. Long windows lose their oldest few values, to make few blocks."""
    lengths = np.minimum(origins - panel.firsts[panel.owners[origins]] + 1, window_length(periods))
    grain = 2 ** np.maximum(np.log2(lengths).astype(int) - 4, 0)
    lengths = np.where(lengths > _EXACT_LENGTHS, lengths // grain * grain, lengths)
    is_known = ~np.isnan(panel.values)
    filled = interpolated(panel.values, is_known)
    for length in np.unique(lengths):
        rows, width = np.flatnonzero(lengths == length), length + panel.horizon
        for block in np.array_split(rows, min(-(-len(rows) * width // _BLOCK_CELLS), len(rows))):
            cells = origins[block, None] + np.arange(1 - length, panel.horizon + 1)
            known = is_known[cells[:, :length]]
            known[:, 0] = True
            yield _WindowBlock(block, cells, filled[cells[:, :length]], known)


def shared_seasons(
    panel: Panel, origins: Array, groups: Array, periods: tuple[float, ...], effects: Array
) -> list[Array]:
    """For each period, the mean season of each group of origins, by its place in the calendar."""
    count = groups.max() + 1
    sums, counts = [np.zeros((count, round(p))) for p in periods], np.zeros((len(periods), count))
    if len(panel.firsts) < _FEWEST_TO_SHARE or not panel.has_calendar:
        return sums
    for rows, cells, values, known in _windows(panel, origins, periods):
        length = values.shape[1]
        rest = Relative.of(values).to(values) - effects[cells[:, :length]]
        rest = without_glitches(rest, periods)
        for k, period in enumerate(periods):
            if length >= shortest_for(period):
                season = season_of(rest, known, period, _DISCOUNTS[0])
                rest = rest - season[:, slots_of(np.arange(-length, 0), period)[1]]
                first = slots_of(panel.positions[origins[rows]] + 1, period)[1]
                slots = (first[:, None] + np.arange(round(period))) % round(period)
                np.add.at(sums[k], (groups[rows, None], slots), season)
                counts[k] += np.bincount(groups[rows], minlength=count)
    shares = (counts >= _FEWEST_TO_SHARE - 1) / np.maximum(counts, 1)
    return [each * share[:, None] for each, share in zip(sums, shares, strict=True)]


def bases_of(
    panel: Panel,
    origins: Array,
    periods: tuple[float, ...],
    effects: Array,
    shared: list[Array],
    groups: Array,
) -> Bases:
    """`effects` are those of the known columns in each cell, on the `Relative` scale."""
    parts, order = [], []
    for rows, cells, values, known in _windows(panel, origins, periods):
        scale, length = Relative.of(values), values.shape[1]
        relative, given = scale.to(values), np.zeros(cells.shape)
        seasons = np.zeros(cells.shape)
        for period, each in zip(periods, shared, strict=True):
            seasons += each[groups[rows, None], slots_of(panel.positions[cells], period)[1]]
        cycle = round(periods[0]) if periods and length > 2 * periods[0] else 1
        for shape, lag in (effects[cells], cycle), (seasons, 1):
            if shape.any():
                given += shape * _loadings(relative - given[:, :length], shape[:, :length], lag)
        parts.append(_forecasts(values, known, scale, given, periods))
        order.append(rows)
    back = np.argsort(np.concatenate(order))
    return Bases(*(np.concatenate(each)[back] for each in zip(*parts, strict=True)))


def _loadings(windows: Array, shapes: Array, lag: int) -> Array:
    """How strongly each window follows a shape that was learnt from all: 1 until it shows else."""
    if windows.shape[1] < lag + 4:
        return np.ones((len(windows), 1))
    x, y = (each[:, lag:] - each[:, :-lag] for each in (shapes, windows))
    limit = 3 * np.quantile(np.abs(y - x), 0.9, axis=1, keepdims=True) + np.abs(x)
    rest = np.clip(y - x, -limit, limit)
    penalty = 2 * rest.var(axis=1) / _LOADING_SPREAD**2 + 1e-12
    return np.asarray(1 + (x * rest).sum(axis=1) / ((x * x).sum(axis=1) + penalty))[:, None]


def _forecasts(
    values: Array, known: Array, scale: Relative, given: Array, periods: tuple[float, ...]
) -> Bases:
    """`given` is taken out of the values first, and put back into the forecasts."""
    count, length = values.shape
    horizon, is_intermittent = given.shape[1] - length, _is_intermittent(values, periods)
    # Rare sales are no glitches, and their logarithms say little about their mean.
    sparse = is_intermittent[:, None]
    if given.any():
        values = scale.back(scale.to(values) - given[:, :length])
    values = np.where(sparse, values, without_glitches(values, periods))
    rests, seasons = [], []
    for start, discount in product((values / scale.sizes, scale.to(values)), _DISCOUNTS):
        season = np.zeros(given.shape)
        for period in (each for each in periods if length >= shortest_for(each)):
            rest = interpolated(start - season[:, :length], known)
            slots = slots_of(np.arange(-length, horizon), period)[1]
            season += season_of(rest, known, period, discount)[:, slots]
        rests.append(interpolated(start - season[:, :length], known))
        seasons.append(season[:, length:])
    recent = np.vstack([rest[:, -_LEVEL_STEPS:] for rest in rests])
    recent = np.where(np.tile(sparse, (len(rests), 1)), recent, without_glitches(recent))
    found = level_forecasts(recent, horizon) + np.vstack(seasons)[:, :, None]
    found = found.reshape(2, len(_DISCOUNTS), count, horizon, -1).transpose(0, 1, 4, 2, 3)
    # A mean of logarithms lies below the mean, by half the variance of the noise.
    moves = np.diff(recent[-len(_DISCOUNTS) * count :][:count, -4 * _SPANS[-1] :])
    variance = -(moves[:, 1:] * moves[:, :-1]).sum(axis=1, keepdims=True) / max(moves.shape[1], 1)
    found[1] += np.clip(variance, 0, 1) / 2 * ~scale.is_signed
    added = found[0] * scale.sizes
    found = np.stack([added, np.where(sparse, added, scale.back(found[1]))])
    found = found.reshape(-1, count, horizon)

    steps = np.arange(1, horizon + 1)
    backs = [length - 1 + steps + (-steps // round(p)) * round(p) for p in (1, *periods)]
    backs = [np.where(back < 0, length - 1, back) for back in backs]
    naive = np.stack([values[:, back] for back in backs])
    if given.any():
        found, naive = (scale.back(scale.to(each) + given[:, length:]) for each in (found, naive))

    rest, recent = rests[0], recent[:count]
    level = recent[:, -4 * _SPANS[-1] :].mean(axis=1, keepdims=True)
    columns = [recent[:, [max(-1 - lag, -recent.shape[1])]] - level for lag in _RECENT]
    columns += [recent[:, -span:].mean(axis=1, keepdims=True) - level for span in _SPANS]
    columns += [rest[:, back] - level for back in backs[1:]]
    columns.append(seasons[0] + given[:, length:])
    features = np.stack(np.broadcast_arrays(*columns), axis=-1) * scale.sizes[:, :, None]

    changes = np.abs(np.diff(recent))
    weights = (1 - 1 / max(24, 2 * min(periods, default=0))) ** np.arange(changes.shape[1])[::-1]
    noise = (
        changes @ weights / max(weights.sum(), 1) + changes.sum(axis=1) / max(len(weights), 1)
    ) / 2
    sizes = scale.sizes[:, 0]
    found, naive = np.moveaxis(found, 0, -1), np.moveaxis(naive, 0, -1)
    return Bases(
        found, naive, features, noise * sizes, sizes, np.full(count, length), is_intermittent
    )


def _is_intermittent(windows: Array, periods: tuple[float, ...]) -> Array:
    """Whether zeros are many and come by chance: not in long runs, nor at set times like nights."""
    zeros = windows == 0
    share = zeros.mean(axis=1)
    found = (share >= _MANY_ZEROS) & (windows.min(axis=1) >= 0)
    for lag in (round(each) for each in (1, *periods) if 2 * each <= windows.shape[1]):
        # By chance alone, two steps would differ twice as often as this.
        found &= (zeros[:, lag:] != zeros[:, :-lag]).mean(axis=1) >= share * (1 - share)
    return np.asarray(found)
