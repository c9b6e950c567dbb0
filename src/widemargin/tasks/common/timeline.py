"""A table's rows in the order of their times, series by series, on the steps of a calendar."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np

from widemargin.base.plain_data import require
from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted, quoted
from widemargin.tables.cells.zones import Zone
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tasks.common.calendars import DAY, HOUR, Calendar, Even, calendar_of
from widemargin.tasks.common.times import PACKINGS, local_times, packed, packing_of, unpacked

_SPARSEST = 0.5  # share of the steps that have a row, below which there is no regular step


@dataclass(frozen=True)
class Steps:
    """How times become steps. A saved model keeps it, to read later tables in the same way."""

    calendar: Calendar
    packing: int | None = None  # of dates that are written as numbers
    is_local: bool = True  # whether the steps keep to the local clock, and not to UTC
    is_regular: bool = True  # if not, each time is the step after the one before

    def __post_init__(self) -> None:
        require(self.packing in (None, *range(len(PACKINGS))), "its dates have an unknown form")

    @property
    def seasons(self) -> tuple[int, ...]:
        """In steps: the cycles of the calendar."""
        return self.calendar.seasons if self.is_regular else ()

    @property
    def takes_dates(self) -> bool:
        return self.calendar.year is not None and self.packing is None

    def readings(self, column: Column) -> Array:
        """The times as the calendar takes them."""
        times = local_times(column) if self.is_local else column.values
        return _floats(times if self.packing is None else unpacked(times, self.packing))

    def after(self, last: Column, count: int) -> Column:
        """The `count` times that follow each of `last`, one such run after another."""
        calendar, zone, now = self.calendar, last.zone, self.readings(last)
        places = calendar.positions(now)
        spare = 0 if zone is None else int(HOUR // calendar.step)  # for an hour that is skipped
        ahead = calendar.times(places[:, None] + np.arange(1 - spare, count + spare + 1))
        if isinstance(calendar, Even) and not calendar.closed:  # each series keeps its own phase
            ahead += (now - calendar.times(places))[:, None]
        if last.kind == "number" and self.packing is None:
            return replace(last, values=ahead.ravel(), qualifiers=None)
        times = np.round(ahead).astype("M8[us]")
        if self.packing is not None:
            return replace(last, values=packed(times, self.packing).ravel(), qualifiers=None)
        if zone is None:
            return replace(last, values=times.ravel())
        runs: dict[tuple[int, int], tuple[Array, Array]] = {}  # most series end together
        keys = list(zip(last.values.astype(int), zone.offsets.astype(int), strict=True))
        for key, run, time, offset in zip(keys, times, last.values, zone.offsets, strict=True):
            if key not in runs:
                utc, offsets = self._in_zone(run, zone.info or dt.timezone(offset.item()))
                runs[key] = utc[utc > time][:count], offsets[utc > time][:count]
        utc, offsets = (np.concatenate([runs[key][k] for key in keys]) for k in (0, 1))
        return replace(last, values=utc, zone=Zone(zone.name, offsets))

    def _in_zone(self, times: Array, info: dt.tzinfo) -> tuple[Array, Array]:
        """In UTC, with offsets. Short steps skip the hour that the clocks skip, or repeat it."""
        is_short, found = self.calendar.step <= HOUR, {}
        for time, fold in ((time, fold) for time in times.tolist() for fold in range(1 + is_short)):
            utc = time.replace(tzinfo=info if self.is_local else dt.UTC, fold=fold).astimezone(
                dt.UTC
            )
            local = utc.astimezone(info)
            if not (is_short and self.is_local) or local.replace(tzinfo=None) == time:
                found[utc.replace(tzinfo=None)] = local.utcoffset()
        order = sorted(found)
        return np.array(order, "M8[us]"), np.array([found[each] for each in order], "m8[s]")


@dataclass(frozen=True)
class Timeline:
    """`rows` are those that have a time: series by series, and within each in order of time."""

    rows: Array
    series: Array  # of each of those rows, as a number
    positions: Array  # of their steps in the calendar
    is_closed: Array  # whether they fall outside its steps, such as on a rare Sunday
    steps: Steps

    @property
    def step(self) -> str:
        return self.steps.calendar.words


def timeline_of(
    table: Table,
    column: Column,
    *,
    repeats: str,
    holes: str,
    series: Array | None = None,
    steps: Steps | None = None,
) -> Timeline:
    """Warns of whatever is amiss. `repeats` and `holes` say what the caller does about those.

    `series` numbers each row's series. `steps` are those of an earlier table, or else are learnt.
    """
    places = table.places

    def report(faulty: Array, text: str) -> None:
        if len(faulty):
            count, first = counted(len(faulty), "row"), places.at(int(faulty[0]))
            warn(f"{places.source}: {text.format(count)} (first at {first}).")

    report(np.flatnonzero(column.gaps), "left out {} for having no time")
    series = np.zeros(len(table), np.intp) if series is None else series
    rows = np.flatnonzero(~column.gaps)
    rows = rows[np.argsort(series[rows], kind="stable")]
    owners = series[rows]
    follows = np.diff(owners) == 0
    early = rows[1:][follows & (column.values[rows[1:]] < column.values[rows[:-1]])]
    report(early, "sorted by time, because the time goes back in {}")
    rows = rows[np.lexsort((column.values[rows], owners))]
    column = column.take(rows)
    is_later = column.values[1:] != column.values[:-1]
    if steps is None:
        if not (follows & is_later).any():
            within = " of a series" * (not follows.all())
            raise ValueError(
                f"{places.source}: every row{within} has the same {quoted(column.name)}."
            )
        steps = _learnt(column, follows)
        if not steps.is_regular:
            warn(
                f"{places.source}: most steps of {steps.calendar.words} have no row, so the times "
                "are taken as consecutive steps, whatever lies between them."
            )
    times, closed = steps.readings(column), np.zeros(len(rows), bool)
    if steps.is_regular:
        positions, closed = steps.calendar.positions(times), steps.calendar.is_closed(times)
    else:
        positions = np.cumsum(np.append(0, is_later))
    jumps = np.diff(positions)
    if column.zone is not None:  # a change of the clocks is no fault
        follows = follows & (np.diff(column.zone.offsets).astype(int) == 0)
    report(rows[1:][follows & (jumps == 0) & ~closed[1:]], f"the time repeats in {{}}, {repeats}")
    is_hole = follows & (jumps > 1)
    missing = counted(int((jumps[is_hole] - 1).sum()), "missing step")
    report(rows[1:][is_hole], f"{missing} of {steps.calendar.words} before {{}}, {holes}")
    return Timeline(rows, owners, positions, closed, steps)


def _floats(times: Array) -> Array:
    is_dated = times.dtype.kind == "M"
    return np.asarray(
        (times - np.datetime64(0, "us")) / np.timedelta64(1, "us") if is_dated else times
    )


def _learnt(column: Column, follows: Array) -> Steps:
    def gaps_in(times: Array) -> Array:
        gaps = np.diff(times)[follows]
        return np.asarray(gaps[gaps > 0])

    packing, is_local = None, True
    if column.kind == "number":
        # Round steps, such as 20001, 20011, 20021, are likelier a count that only looks like dates.
        usual = np.quantile(gaps_in(column.values), 0.5, method="lower")
        packing = packing_of(column.values) if column.values.min() > 1e5 or usual == 1 else None
    elif column.zone is not None:
        local, utc = (np.unique(_floats(t) % DAY) for t in (local_times(column), column.values))
        is_local = len(local) <= len(utc) or len(utc) > len(column.values) / 2
    steps = Steps(Even(0.0, 1.0, False), packing, is_local)
    times, is_dated = steps.readings(column), column.kind == "date" or packing is not None
    calendar = calendar_of(np.unique(times), gaps_in(times), is_dated=is_dated)
    jumps = gaps_in(calendar.positions(times))
    return replace(
        steps, calendar=calendar, is_regular=bool(len(jumps) + 1 >= _SPARSEST * (jumps.sum() + 1))
    )
