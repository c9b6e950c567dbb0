"""Columns whose coming values are known, such as prices or the weather, and their effect.

The effect is a sum of one curve for each column, on the `Relative` scale, learnt from all series.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy  # it imports scipy.signal, which is slow, on first use
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.native.memory import Array
from widemargin.tables.parsing.columns import Column
from widemargin.tasks.forecasting.bases import Relative
from widemargin.tasks.forecasting.panel import Panel, interpolated
from widemargin.tasks.forecasting.seasons import slots_of

_KNOTS = 0.1, 0.3, 0.5, 0.7, 0.9, 0.97  # quantiles at which a curve may bend
_MOST_LEVELS = 24
_MOST_ENTRIES = 6_000_000  # of the matrix that the effects are fitted to
_WIDEST_TIMED = 80  # functions of the columns; any more have an effect only at once
_HARMONICS, _MANY_CYCLES = 2, 8
_PENALTIES = 1.0, 4.0, 16.0, 64.0, 256.0, 1e4, 1e12
_FOLDS = 5
_MOST_CARRIED = 3  # steps into a gap
_LINGERING, _VARYING = 0.7, 0.3  # the likely sizes of those terms, beside the one at once


@dataclass(frozen=True)
class KnownColumn:
    """How one column becomes numbers: standardised, or as the places of its commonest levels."""

    name: str
    levels: tuple[str, ...] | None = None
    is_logged: bool = False  # for such as prices, which differ manyfold between series
    centre: float = 0.0
    spread: float = 1.0
    knots: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        require(self.spread > 0, "a known column has no spread")

    @classmethod
    def learn(cls, column: Column, series: Array) -> Self | None:
        """None if the column never changes within a series, and so can show no effect."""
        values, series = column.values[~column.gaps], series[~column.gaps]
        if not ((np.diff(values) != 0) & (np.diff(series) == 0)).any():
            return None
        if column.texts is not None:
            counts: dict[str, int] = {}
            for level, count in zip(column.levels, np.bincount(values), strict=False):
                key = str(column.type.identity(level))
                counts[key] = counts.get(key, 0) + int(count)
            common = sorted(counts, key=lambda key: -counts[key])[:_MOST_LEVELS]
            return cls(column.name, tuple(key for key in common if counts[key]))
        means = np.bincount(series, values)[series] / np.bincount(series)[series]
        is_logged = bool(values.min() > 0 and means.max() > 3 * means.min())
        values = np.log(values) if is_logged else values
        centre, spread = float(values.mean()), float(values.std())
        knots = np.unique(np.quantile(values, _KNOTS, method="lower"))
        knots = (knots[(knots > values.min()) & (knots < values.max())] - centre) / spread
        return cls(column.name, None, is_logged, centre, spread, tuple(knots.tolist()))

    def numbers(self, column: Column) -> Array:
        """NaN for a gap among numbers, and -1 for a gap or a new level among categories."""
        if self.levels is None:
            values = np.log(np.maximum(column.values, 1e-9)) if self.is_logged else column.values
            return np.asarray((values - self.centre) / self.spread)
        places = {level: place for place, level in enumerate(self.levels)}
        found = [places.get(str(column.type.identity(level)), -1) for level in column.levels]
        return np.asarray(np.array([*found, -1], float)[column.values])

    @property
    def width(self) -> int:
        return 1 + len(self.knots) if self.levels is None else len(self.levels)

    def basis(self, numbers: Array) -> Array:
        if self.levels is not None:
            return np.asarray(2.0 * (numbers[:, None] == np.arange(len(self.levels))))
        knots = np.array(self.knots)
        bends = np.maximum(np.where(knots < 0, -1, 1) * (numbers[:, None] - knots), 0)
        return np.column_stack([numbers, bends])


def on_cells(panel: Panel, cells: Array, numbers: Array, known: KnownColumn) -> Array:
    """A value for every cell. A missing number is one just before, or else the series' mean."""
    found = np.full(len(panel.values), np.nan)
    found[cells] = numbers
    if known.levels is not None:
        return np.asarray(np.nan_to_num(found, nan=-1))
    is_given, owners, every = ~np.isnan(found), panel.owners, np.arange(len(found))
    before = np.maximum.accumulate(np.where(is_given, every, 0))
    is_near = is_given[before] & (owners[before] == owners) & (every - before <= _MOST_CARRIED)
    counts = np.maximum(np.bincount(owners, is_given), 1)
    means = np.bincount(owners, np.nan_to_num(found)) / counts
    return np.asarray(np.where(is_near, found[before], means[owners]))


@dataclass(frozen=True)
class Effects:
    """Each column has a curve for each term: at once, lingering, and varying through a cycle.

    So heat can build up over some hours, and a holiday can matter more by day than by night.
    """

    columns: tuple[KnownColumn, ...]
    weights: NDArray[np.float64]  # column by column, then term by term
    memory: float = 0.0  # in steps, of the lingering term, if there is one
    cycle: float = 0.0  # in steps, if there are terms that vary

    def __post_init__(self) -> None:
        width = self._terms * sum(column.width for column in self.columns)
        require(len(self.weights) in (0, width), "its effects do not suit its known columns")

    @property
    def _terms(self) -> int:
        return 1 + (self.memory >= 1) + 2 * _HARMONICS * (self.cycle > 0)

    def _curves(self, place: int, numbers: Array) -> Array:
        column, terms = self.columns[place], self._terms
        first = terms * sum(each.width for each in self.columns[:place])
        weights = self.weights[first : first + terms * column.width].reshape(terms, -1)
        different, back = np.unique(numbers, return_inverse=True)
        return np.asarray((weights @ column.basis(different).T)[:, back])

    def _timed(self, term: int, values: Array, panel: Panel, cells: Array) -> Array:
        """`values` as that term has them. They have a column for each of whole series' `cells`."""
        if term == 0:
            return values
        if term == 1:
            rate, ages = 1 / self.memory, cells - panel.firsts[panel.owners[cells]]
            ages = np.minimum(ages, np.arange(len(cells)))
            means = scipy.signal.lfilter([rate], [1, rate - 1], values)
            carried = (means - values)[..., np.arange(len(cells)) - ages]  # from the series before
            return np.asarray(_LINGERING * (means - carried * (1 - rate) ** ages))
        angles = 2 * np.pi * (term // 2) * panel.positions[cells] / self.cycle
        return np.asarray(_VARYING * values * (np.sin if term % 2 else np.cos)(angles))

    def lasting(self, place: int, numbers: Array) -> Array:
        """The mean effect of a column that stays at each of these numbers."""
        curves = self._curves(place, numbers)
        return np.asarray(curves[0] + _LINGERING * curves[1:2].sum(axis=0))

    def each(self, numbers: Array, panel: Panel) -> Array:
        """Like `numbers`, it has a row for each cell and a column for each known column."""
        found, cells = np.zeros(numbers.shape), np.arange(len(numbers))
        for place in range(len(self.columns)):
            for term, curve in enumerate(self._curves(place, numbers[:, place])):
                found[:, place] += self._timed(term, curve, panel, cells)
        return found

    @classmethod
    def fit(
        cls,
        columns: tuple[KnownColumn, ...],
        numbers: Array,
        panel: Panel,
        periods: tuple[float, ...],
        end: float,
    ) -> Self:
        """To the steps before `end`, by robust ridge regression."""
        shape, width = cls(columns, np.zeros(0)), sum(column.width for column in columns)
        if width <= _WIDEST_TIMED:
            cycle = periods[0] if periods and periods[0] > 2 * _HARMONICS else 0.0
            cycle *= panel.has_calendar and cycle * _MANY_CYCLES < panel.lengths.max()
            shape = replace(shape, memory=max(cycle / 4, 2.0), cycle=cycle)
        blocks, room = [], _MOST_ENTRIES // max(width * shape._terms, 100)
        for series in np.random.default_rng(0).permutation(len(panel.firsts) if columns else 0):
            cells = np.arange(panel.firsts[series], panel.lasts[series] + 1)
            cells = cells[panel.positions[cells] < end][-room:]
            is_known = ~np.isnan(panel.values[cells])
            if is_known.sum() < 3:
                continue
            values = interpolated(panel.values[cells], is_known)[None]
            bases = (column.basis(numbers[cells, k]).T for k, column in enumerate(columns))
            parts = [shape._timed(k, b, panel, cells) for b in bases for k in range(shape._terms)]
            block = np.vstack([Relative.of(values).to(values), *parts]).T
            blocks.append(_surprises(block, periods)[is_known])
            if (room := room - len(cells)) <= 0:
                break
        if not blocks:
            return replace(shape, weights=np.zeros(width * shape._terms))
        folds = np.concatenate([np.arange(len(each)) * _FOLDS // len(each) for each in blocks])
        rows = np.vstack(blocks)
        return replace(shape, weights=_ridge(rows[:, 1:], rows[:, 0], folds))


def _surprises(block: Array, periods: tuple[float, ...]) -> Array:
    """What level and seasons leave of each column, since the base forecasts take care of those."""
    length = len(block)
    cycle = round(periods[0]) if periods and periods[0] * _MANY_CYCLES < length else 1
    rate = 1 / max(2 * cycle, 5)
    block = block - block[: round(1 / rate)].mean(axis=0)
    block = block - scipy.signal.lfilter([0, rate], [1, rate - 1], block, axis=0)
    for period in (each for each in periods if length >= 2 * each):
        slots = slots_of(np.arange(length), period)[1]
        sums = np.zeros((round(period), block.shape[1]))
        np.add.at(sums, slots, block)
        # A season that has come few times is left in part, or a fixed holiday would show no effect.
        share = 1 - (1 + 4 * length / period) ** -0.5 * (length < 30 * period)
        block = block - share * (sums / np.bincount(slots)[:, None])[slots]
    return np.asarray(block - block.mean(axis=0))


def _ridge(X: Array, y: Array, folds: Array) -> Array:
    """The penalty is the one that best predicts each stretch of time from the others."""
    found, eye = np.zeros(X.shape[1]), np.eye(X.shape[1])
    for _ in range(3):
        misses = np.abs(y - X @ found)
        usual = 2 * np.quantile(misses, 0.7) + 1e-12
        weighted = X * (usual / np.maximum(misses, usual))[:, None]
        parts = [folds == fold for fold in range(_FOLDS)]
        grams = np.array([weighted[part].T @ X[part] for part in parts])
        sums = np.array([weighted[part].T @ y[part] for part in parts])
        gram, total = grams.sum(axis=0), sums.sum(axis=0)
        errors = []
        for penalty in _PENALTIES:
            fits = np.linalg.solve(gram - grams + penalty * eye, (total - sums)[:, :, None])
            errors.append(np.abs(y - (X * fits[folds, :, 0]).sum(axis=1)).sum())
        found = np.linalg.solve(gram + _PENALTIES[int(np.argmin(errors))] * eye, total)
    return found
