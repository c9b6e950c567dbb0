"""A table as the past of its series, and the coming times that are to be forecast."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from widemargin.base.plain_data import require
from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.grids.layout import Expectation
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing.columns import Column, ColumnType, Table
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.libsvm_text import LibsvmFile
from widemargin.tables.readers.sources import Data, open_source
from widemargin.tasks.common.reading import Announce, read_whole
from widemargin.tasks.common.series import SeriesKeys
from widemargin.tasks.common.timeline import Steps, timeline_of
from widemargin.tasks.common.times import in_zone, time_column, zone_name
from widemargin.tasks.forecasting.known import KnownColumn, on_cells
from widemargin.tasks.forecasting.panel import Panel

_MOST_CELLS = 200_000_000  # steps of all series, past and coming


@dataclass(frozen=True)
class SeriesLayout:
    """Where a table has its series. No `time` stands for the order of the rows."""

    schema: Schema
    target: str
    time: tuple[str, ...]
    series: tuple[str, ...]
    steps: Steps | None = None  # once they are learnt
    zone: str | None = None

    def __post_init__(self) -> None:
        kinds = {column.name: column.kind for column in self.schema.columns}
        is_whole = kinds.get(self.target) == "number" and kinds.keys() >= {*self.time, *self.series}
        require(is_whole, "its series lacks columns")

    def clock(self, table: Table, series: Array, counted_before: Array) -> Column:
        if self.time:
            clock = in_zone(time_column(table, self.time), self.zone)
            if self.steps and (clock.kind == "date") != self.steps.takes_dates:
                raise ValueError(
                    f"{table.places.source}: column {quoted(clock.name)} does not have its times "
                    "in the form that the series had. Write them in full, as in 2024-01-31."
                )
            return clock
        order, counts = np.argsort(series, kind="stable"), np.zeros(len(series))
        counts[order] = np.arange(len(series)) - series[order].searchsorted(series[order]) + 1
        return Column(ColumnType("row", "number"), counts + counted_before[series])


@dataclass(frozen=True)
class Coming:
    """What is to be forecast: series by series, and within each in order of time."""

    series: Array
    times: Column
    steps: Array  # after the series' last value
    table: Table | None = None  # with a row for each, if the caller gave them

    def take(self, rows: Array) -> "Coming":
        table = None if self.table is None else self.table.take(rows)
        return Coming(self.series[rows], self.times.take(rows), self.steps[rows], table)

    def place_of(self, row: int) -> str:
        assert self.table is not None
        return f"{self.table.places.source}, {self.table.places.at(row)}"


@dataclass(frozen=True)
class History:
    """The rows that have a time and a value: series by series, and within each in order of time."""

    layout: SeriesLayout
    steps: Steps
    table: Table
    clock: Column
    keys: Array  # of each series
    series: Array
    positions: Array
    blanks: Table  # the last rows of the series, which have no value

    @classmethod
    def of(cls, table: Table, layout: SeriesLayout, *, reads_blanks: bool) -> Self:
        """With `reads_blanks`, last rows without a value may be the times to forecast."""
        source, column = table.places.source, table[layout.target]
        table.refuse_qualifiers(column.name)
        table.places.check_sizes(column.name, column.values)
        found = SeriesKeys.of(table, layout.series)
        series, clock = found.codes, layout.clock(table, found.codes, np.zeros(len(found)))
        known = ~column.gaps & ~clock.gaps
        if not known.any():
            raise ValueError(f"{source}: column {quoted(column.name)} has no values.")

        # Blank rows at either end are no part of a series, but those within it keep their steps.
        moments = np.unique(clock.values, return_inverse=True)[1]
        first, last = np.full(len(found), len(table)), np.full(len(found), -1)
        np.minimum.at(first, series[known], moments[known])
        np.maximum.at(last, series[known], moments[known])
        is_after = (moments > last[series]) & ~clock.gaps
        is_blank = is_after & (last[series] >= 0) & reads_blanks
        if len(np.unique(series[is_blank])) < (last >= 0).sum():  # or one shop's figure is late
            is_blank &= moments > last.max()
        if (gaps := column.gaps & ~is_blank).any():
            count, place = counted(int(gaps.sum()), "row"), table.places.at(int(gaps.argmax()))
            warn(f"{source}: no {quoted(column.name)} in {count} (first at {place}).")
        inside = np.flatnonzero(~is_after & (moments >= first[series]))

        line = timeline_of(
            table.take(inside),
            clock.take(inside),
            repeats="and their values are averaged",
            holes="which are estimated from the values around them",
            series=series[inside],
            steps=layout.steps,
        )
        rows = inside[line.rows]
        _warn_of_closed(table, rows[line.is_closed])
        kept = known[rows] & ~line.is_closed
        if not kept.any():
            raise ValueError(f"{source} has no value at a step of {line.step}.")
        rows, positions = rows[kept], line.positions[kept]
        present, series = np.unique(series[rows], return_inverse=True)
        if (slower := _slower_series(line.steps, clock.take(rows), series)) is not None:
            raise ValueError(
                f"{source}: series {quoted(str(found.keys[present[slower]]))} has longer steps "
                f"than the {line.step} of the others. Forecast it from a table of its own."
            )
        if not (layout.time and line.steps.is_regular):  # no calendar lines the series up
            positions = positions - positions[_lasts(series)][series]
        layout = replace(layout, steps=line.steps, zone=layout.zone or zone_name(clock))
        past = table.take(rows), clock.take(rows), found.keys[present], series, positions
        return cls(layout, line.steps, *past, table.take(is_blank))

    @property
    def lengths(self) -> Array:
        lasts = _lasts(self.series)
        return np.asarray(self.positions[lasts] - self.positions[np.append(0, lasts[:-1] + 1)] + 1)

    @property
    def has_calendar(self) -> bool:
        return bool(self.layout.time) and self.steps.is_regular

    def next_steps(self, horizon: int) -> Coming:
        self._check_size(horizon)
        ends = self.positions[_lasts(self.series)]
        if len(early := np.flatnonzero(ends + horizon <= ends.max())):
            warn(
                f"{self.table.places.source}: {len(early):,} of the series ended so much earlier "
                "than the rest that their forecasts are for times that have passed (the first is "
                f"{quoted(str(self.keys[early[0]]))})."
            )
        series = np.repeat(np.arange(len(self.keys)), horizon)
        times = self.steps.after(self.clock.take(_lasts(self.series)), horizon)
        return Coming(series, times, np.maximum(self._steps_to(times, series), 1))

    def coming(self, table: Table) -> Coming:
        """The times of a table's rows. Without the series' columns, they are for every series."""
        source, count, layout = table.places.source, len(self.keys), self.layout
        if layout.series and set(layout.series) <= set(table.names):
            found = SeriesKeys.of(table, layout.series)
            series = found.places_among(self.keys, table)[found.codes]
            for row in np.flatnonzero(series < 0)[:1].tolist():
                key, fault = found.keys[found.codes[row]], "is a series that has no past values"
                raise table.places.error(row, layout.series[0], key, fault)
        else:
            self._check_size(len(table))
            series = np.repeat(np.arange(count), len(table))
            table = table.take(np.tile(np.arange(len(table)), count))
        lasts = _lasts(self.series)
        times = layout.clock(table, series, self.clock.values[lasts])
        for row in np.flatnonzero(times.gaps)[:1].tolist():
            raise ValueError(f"{source}, {table.places.at(row)}: a row to forecast has no time.")
        is_later = self.steps.readings(times) > self.steps.readings(self.clock.take(lasts[series]))
        if times.zone and self.clock.zone:
            is_later = times.values > self.clock.values[lasts[series]]
        is_closed = self.steps.calendar.is_closed(self.steps.readings(times)) & self.has_calendar
        if not (is_later & ~is_closed).any():
            raise ValueError(f"{source} has no step after the last {quoted(layout.target)}.")
        if not is_later.all():
            place = table.places.at(int(np.argmin(is_later)))
            warn(f"{source}: left out the rows whose time has passed (first at {place}).")
        _warn_of_closed(table, np.flatnonzero(is_later & is_closed))
        rows = np.lexsort((times.values, series))
        rows = rows[(is_later & ~is_closed)[rows]]
        series, times, table = series[rows], times.take(rows), table.take(rows)
        repeats = (np.diff(series) == 0) & (times.values[1:] == times.values[:-1])
        for row in np.flatnonzero(repeats)[:1].tolist():
            cure = f" Add {listed(layout.series)} to tell the series apart." * bool(layout.series)
            raise ValueError(f"{source}, {table.places.at(row + 1)}: the time repeats.{cure}")
        if absent := count - len(np.unique(series)):
            warn(f"{source} has no coming rows for {absent:,} of the series, so they are left out.")
        return Coming(series, times, np.maximum(self._steps_to(times, series), 1), table)

    def _steps_to(self, times: Column, series: Array) -> Array:
        if not self.has_calendar:
            return np.asarray(np.arange(len(series)) - series.searchsorted(series) + 1)
        places = self.steps.calendar.positions(self.steps.readings(times))
        return np.asarray(places - self.positions[_lasts(self.series)][series])

    def _check_size(self, horizon: int) -> None:
        if self.lengths.sum() + len(self.keys) * horizon > _MOST_CELLS:
            raise ValueError(
                f"{self.table.places.source}: its series and their forecasts would span more than "
                f"{_MOST_CELLS:,} steps. Forecast fewer series, or look for a mistyped time."
            )

    def panel(self, coming: Coming, columns: tuple[KnownColumn, ...]) -> tuple[Panel, Array]:
        """With the known columns' numbers in each of its cells."""
        values, horizon = self.table[self.layout.target].values, int(coming.steps.max())
        self._check_size(horizon)
        panel = Panel.of(self.series, self.positions, values, horizon, self.has_calendar)
        past = panel.cells(self.series, self.positions)
        cells = np.append(past, panel.lasts[coming.series] + coming.steps)
        numbers = np.zeros((len(panel.values), len(columns)))
        for place, known in enumerate(columns):
            assert coming.table is not None
            given = [table[known.name] for table in (self.table, coming.table)]
            if known.levels is None:
                coming.table.places.check_sizes(known.name, given[1].values)
            found = [known.numbers(column) for column in given]
            is_odd = np.isnan(found[1]) if known.levels is None else found[1] < 0
            if is_odd.any() and (known.levels is None or not (found[0] < 0).any()):
                what = "a gap, so a recent or average value stands in"
                what = what if known.levels is None else "a value that is new, so has no effect"
                where = coming.table.places.source, coming.table.places.at(int(is_odd.argmax()))
                warn(f"{where[0]}: {quoted(known.name)} has {what} (first at {where[1]}).")
            numbers[:, place] = on_cells(panel, cells, np.concatenate(found), known)
        return panel, numbers


def with_index(data: Data) -> Data:
    """A pandas index of several levels, as `groupby` leaves it, holds the series and the time."""
    index: Any = getattr(data, "index", None)
    return cast(Any, data).reset_index() if getattr(index, "nlevels", 1) > 1 else data


def read_future(
    data: Data, layout: SeriesLayout, options: ReadOptions, announce: Announce
) -> Table:
    """Its columns that the past has too, each read as it was there."""
    data, names = with_index(data), [column.name for column in layout.schema.columns]
    expected = Expectation(options.header, names, layout.schema.has_header, True, is_later=True)
    file = open_source(data, options, expected, whole=False)
    if isinstance(file, LibsvmFile):
        raise ValueError(f"--future needs a table, but {file.source} is LIBSVM text.")
    places = {name: file.find(name) for name in names}
    for name in layout.time:
        file.require(name)
    given = [name for name, place in places.items() if place is not None and name != layout.target]
    if set(given) & set(layout.series):
        for name in layout.series:
            file.require(name)
    new = [n for k, n in enumerate(file.names) if k not in places.values() and file.is_named(k)]
    if not given:
        raise ValueError(f"{file.source} has none of the columns of the past: {listed(names)}.")
    if new:
        warn(f"{file.source}: the past has no {listed(new)}, so its effect cannot be learnt.")
    return read_whole(data, layout.schema, given, options, announce)


def _lasts(series: Array) -> Array:
    return np.flatnonzero(np.diff(series, append=-1))


def _slower_series(steps: Steps, clock: Column, series: Array) -> int | None:
    """One with even steps of its own, such as a monthly series among daily ones."""
    follows = np.diff(series) == 0
    gaps = np.diff(steps.readings(clock))[follows] / steps.calendar.step
    owners = series[1:][follows]
    least, most = np.full(series[-1] + 1, np.inf), np.zeros(series[-1] + 1)
    np.minimum.at(least, owners, gaps)
    np.maximum.at(most, owners, gaps)
    is_long = np.bincount(owners, minlength=len(most)) >= 8
    slower = np.flatnonzero(is_long & (least > 1.9) & (most < 1.2 * least) & (least.min() < 1.5))
    return int(slower[0]) if len(slower) else None


def _warn_of_closed(table: Table, rows: Array) -> None:
    if len(rows):
        warn(
            f"{table.places.source}: left out {counted(len(rows), 'row')} at a time of the week "
            f"when the series seldom has one (first at {table.places.at(int(rows[0]))})."
        )
