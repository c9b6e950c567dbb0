"""A table's readings in order of time, series by series, and the scale of each series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tasks.common.series import SeriesKeys
from widemargin.tasks.common.timeline import timeline_of
from widemargin.tasks.common.times import time_column
from widemargin.tasks.detection.reasons import MIDDLE

_NORMAL_WIDTH = 3.29  # of the middle 90%, in standard deviations
_FEWEST_FOR_SPREAD = 10  # readings
_KNEE = 10.0  # spreads, beyond which a reading counts by its logarithm
_FEWEST_RISES, _RISING, _FALLING = 20, 0.2, 0.02  # of a total: count, and shares of its steps
_ROUNDED, _ZERO = 1e-6, 1e-12  # the spread of a constant, and of one that is 0


@dataclass(frozen=True)
class Series:
    clock: Column  # of every row of the table
    keys: SeriesKeys
    lines: Array
    rows: Array  # those that have a time: series by series, and within each in order of time
    values: Array  # of those rows, with a column for each reading and NaN for a gap

    @classmethod
    def of(
        cls,
        table: Table,
        time: Sequence[str],
        series: Sequence[str],
        columns: Sequence[str],
        *,
        is_later: bool = False,
    ) -> Self:
        clock, keys = time_column(table, time), SeriesKeys.of(table, series)
        rows = np.flatnonzero(~clock.gaps)
        rows = rows[np.lexsort((clock.values[rows], keys.codes[rows]))]
        times, follows = clock.values[rows], np.diff(keys.codes[rows]) == 0
        # The newest reading of each series can be scored alone, though it has no steps.
        if not is_later or (follows & (times[1:] != times[:-1])).any():
            repeats, holes = "each kept as a reading of its own", "which windows pass over"
            rows = timeline_of(table, clock, repeats=repeats, holes=holes, series=keys.codes).rows
        values = np.column_stack([table[name].values[rows] for name in columns])
        for name, column in zip(columns, values.T, strict=True):
            table.places.take(rows).check_sizes(name, column)
        return cls(clock, keys, table.places.numbers, rows, values)

    @property
    def owners(self) -> Array:
        """The series of each of the `rows`."""
        return np.asarray(self.keys.codes[self.rows])

    @property
    def ages(self) -> Array:
        """For each of the `rows`, how many of its series come before it."""
        owners = self.owners
        return np.asarray(np.arange(len(owners)) - owners.searchsorted(owners))

    def span(self, owner: int) -> slice:
        """The places of one series among the `rows`."""
        return slice(*self.owners.searchsorted([owner, owner + 1]).tolist())

    def gap_lengths(self) -> Array:
        """For each value, the number of gaps in a row that end with it."""
        places = np.arange(len(self.rows))[:, None]
        known = np.maximum.accumulate(np.where(np.isnan(self.values), -1, places), axis=0)
        return np.asarray(np.minimum(places - known, self.ages[:, None] + 1))

    def totals(self) -> tuple[int, ...]:
        """The readings that keep rising and hardly ever fall, as a meter's do."""
        changes, found = self.changes(range(self.values.shape[1])).values, []
        is_late = 2 * self.ages >= np.bincount(self.owners)[self.owners]
        for k, change in enumerate(changes.T):
            rises, falls = np.count_nonzero(change > 0), np.count_nonzero(change < 0)
            if rises < max(_FEWEST_RISES, _RISING * len(change)) or falls > _FALLING * rises:
                continue
            # A count that starts again each day comes back to its old values.
            is_known = ~np.isnan(self.values[:, k])
            early = np.full(len(self.keys), -np.inf)
            np.maximum.at(
                early, self.owners[is_known & ~is_late], self.values[is_known & ~is_late, k]
            )
            is_new = self.values[is_late, k] > early[self.owners[is_late]]
            if is_new.mean() > 0.5:
                found.append(k)
        return tuple(found)

    def previous(self) -> tuple[Array, Array]:
        """For each value, the latest known one before it in its series, and how many rows back."""
        back = np.roll(self.gap_lengths(), 1, axis=0) + 1
        places = np.maximum(np.arange(len(back))[:, None] - back, 0)
        values = np.take_along_axis(self.values, places, axis=0)
        return np.where(back <= self.ages[:, None], values, np.nan), back

    def changes(self, columns: Sequence[int]) -> Self:
        """With those readings as their rise in each row."""
        if not len(columns):
            return self
        (before, back), values = self.previous(), self.values.copy()
        values[:, columns] = ((values - before) / back)[:, columns]
        return replace(self, values=values)

    def labels(self) -> list[tuple[str, ...]]:
        """Of each series: its cell in each column that names it, as text."""
        keys = (key if isinstance(key, tuple) else (key,) for key in self.keys.keys)
        count = len(self.keys.names)
        return [tuple("" if cell is None else str(cell) for cell in key[:count]) for key in keys]

    def titles(self) -> list[str]:
        return [", ".join(label) for label in self.labels()]


@dataclass(frozen=True, eq=False)
class Scales:
    """Each array has a value for each series and reading, and last those for an unknown series."""

    labels: tuple[tuple[str, ...], ...]
    centres: NDArray[np.float64]
    spreads: NDArray[np.float64]
    lows: NDArray[np.float64]
    highs: NDArray[np.float64]
    longest_gaps: NDArray[np.int64]  # for each reading, over all series
    totals: tuple[int, ...]  # readings that are running totals, whose figures are of their rises

    def __post_init__(self) -> None:
        size = (len(self.labels) + 1) * len(self.longest_gaps)
        sizes = {len(each) for each in (self.centres, self.spreads, self.lows, self.highs)}
        require(sizes == {size} and (self.spreads > 0).all(), "its series have no scale")
        require(set(self.totals) <= set(range(len(self.longest_gaps))), "it lacks its totals")

    @classmethod
    def learn(cls, series: Series) -> Self:
        ends = series.owners.searchsorted(np.arange(1, len(series.keys)))
        values = series.changes(totals := series.totals()).values
        groups = [*np.split(values, ends), values]
        figures = np.array([[_figures(column) for column in group.T] for group in groups])
        figures = np.where(np.isnan(figures), figures[-1], figures)
        counts, centres, spreads, lows, highs = figures.transpose(2, 0, 1)
        for own, is_sure in zip(spreads.T, (counts >= _FEWEST_FOR_SPREAD).T, strict=True):
            if len(others := own[:-1][is_sure[:-1] & (own[:-1] > 0)]):
                own[~is_sure] = np.maximum(own[~is_sure], np.median(others))
        spreads = np.where(spreads, spreads, np.maximum(_ROUNDED * np.abs(centres), _ZERO))
        flat = (each.ravel() for each in (centres, spreads, lows, highs))
        return cls(tuple(series.labels()), *flat, series.gap_lengths().max(axis=0), totals)  # type: ignore[call-arg]

    def of(self, figures: Array, places: Array) -> Array:
        """One of the arrays, with a row for each of these places among the series."""
        return np.asarray(figures.reshape(-1, len(self.longest_gaps))[places])

    def places(self, series: Series, table: Table) -> Array:
        """Of each row's series among those of training."""
        keys = (tuple(cell or None for cell in label) for label in self.labels)
        places = series.keys.places_among(keys, table)
        if new := [title for title, k in zip(series.titles(), places, strict=True) if k < 0]:
            warn(
                f"{table.places.source}: training never saw the series {listed(new)}, so its "
                "readings are compared with those of all the series together."
            )
        return np.asarray(places[series.owners])

    def applied(self, series: Series, places: Array) -> Array:
        """A gap takes the reading before it, or else the usual one."""
        series = series.changes(self.totals)
        with np.errstate(over="ignore"):
            values = (series.values - self.of(self.centres, places)) / self.of(self.spreads, places)
        lengths = series.gap_lengths()
        values = np.take_along_axis(values, np.arange(len(values))[:, None] - lengths, axis=0)
        values[lengths > series.ages[:, None]] = 0
        return np.asarray(_KNEE * np.arcsinh(np.nan_to_num(values) / _KNEE))


def _figures(values: Array) -> tuple[float, ...]:
    """The count, centre, spread and usual range. A glitch moves none of them, if the rest vary."""
    if not len(values := values[~np.isnan(values)]):
        return 0, np.nan, np.nan, np.nan, np.nan
    low, centre, high = np.quantile(values, [MIDDLE[0], 0.5, MIDDLE[1]])
    spread = (high - low) / _NORMAL_WIDTH or np.abs(values - centre).mean()
    return len(values), centre, spread, low, high


def warn_of_gaps(series: Series, columns: Sequence[str], source: str, how: str) -> None:
    for name, count in zip(columns, np.isnan(series.values).sum(axis=0).tolist(), strict=True):
        if count:
            warn(f"{source}: filled {counted(count, 'gap')} in {quoted(name)} {how}.")


def interpolated(series: Series, columns: Sequence[str], source: str) -> Array:
    """The readings as a model file of version 1 takes them."""
    values = series.values.copy()
    for name, column in zip(columns, values.T, strict=True):
        if (gaps := np.isnan(column)).all():
            raise ValueError(f"{source}: column {quoted(name)} has no values.")
        column[gaps] = np.interp(np.flatnonzero(gaps), np.flatnonzero(~gaps), column[~gaps])
    return values
