"""A table's times: their order, their step, and the times that come next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted, quoted
from widemargin.tables.parsing.columns import Column, Table

_HOUR = 3600e6  # microseconds
_DAY = 24 * _HOUR
_MONTH = 30.44 * _DAY
_UNITS = {"week": 7 * _DAY, "day": _DAY, "hour": _HOUR, "minute": 60e6, "second": 1e6}
# Dates as numbers: the place values of the year and the period, and the months in a period.
_PACKINGS, _YEARS = ((10_000, 100, 1), (100, 1, 1), (10, 1, 3)), (1700, 2200)
_SPARSEST = 0.5  # share of the steps that have a row, below which there is no regular step


@dataclass(frozen=True)
class Timeline:
    """`rows` are those that have a time, in order, and `positions` count their steps from 0."""

    rows: Array
    positions: Array
    step: str  # in words
    seasons: tuple[int, ...]  # in steps: the cycles of the calendar
    after: Callable[[Array], Array]  # the times so many steps after the last


def time_column(table: Table, name: str) -> Column:
    column = table[str(name)]
    if column.gaps.all():
        raise ValueError(f"{table.places.source}: the time column {quoted(name)} is empty.")
    if column.kind not in ("date", "number"):
        row = int(np.argmin(column.gaps))
        fault = "is not a date or a number, which --time needs. 2024-01-31 09:30 is one"
        raise table.places.error(row, column.name, column.cells()[row], fault)
    return column


def timeline_of(table: Table, column: Column | None, *, repeats: str, holes: str) -> Timeline:
    """Warns of whatever is amiss. `repeats` and `holes` say what the caller does about those."""
    if column is None:
        rows = np.arange(len(table))
        return Timeline(rows, rows, "1 row", (), lambda steps: len(rows) + steps)
    places = table.places

    def report(faulty: Array, text: str) -> None:
        if len(faulty):
            count, first = counted(len(faulty), "row"), places.at(int(faulty[0]))
            warn(f"{places.source}: {text.format(count)} (first at {first}).")

    report(np.flatnonzero(column.gaps), "left out {} for having no time")
    rows = np.flatnonzero(~column.gaps)
    early = rows[1:][column.values[rows[1:]] < column.values[rows[:-1]]]
    report(early, "sorted by time, because the time goes back in {}")
    rows = rows[np.argsort(column.values[rows], kind="stable")]
    times = column.values[rows]
    if times[0] == times[-1]:
        raise ValueError(f"{places.source}: every row has the same {quoted(column.name)}.")
    ticks, step, seasons, after = _calendar(times) if column.kind == "date" else _counter(times)
    positions = np.round(ticks - ticks[-1])
    positions -= positions[0]
    if len(np.unique(positions)) < _SPARSEST * (positions[-1] + 1):
        warn(
            f"{places.source}: most steps of {step} have no row, so the times are taken as "
            "consecutive steps, whatever lies between them."
        )
        positions, seasons = np.unique(times, return_inverse=True)[1], ()
    jumps = np.diff(positions)
    report(rows[1:][jumps == 0], f"the time repeats in {{}}, {repeats}")
    missing = counted(int((jumps[jumps > 1] - 1).sum()), "missing step")
    report(rows[1:][jumps > 1], f"{missing} of {step} before {{}}, {holes}")
    return Timeline(rows, positions.astype(np.intp), step, seasons, after)


_Steps = tuple[Array, str, tuple[int, ...], Callable[[Array], Array]]


def _usual_step(ticks: Array) -> float:
    return float(np.quantile(np.diff(np.unique(ticks)), 0.5, method="lower"))


def packed_dates(numbers: Array) -> tuple[Array, Callable[[Array], Array]] | None:
    """The dates that numbers such as 20240131, 202401 or a quarter's 20241 spell, if all do.

    With them comes the way back from dates to such numbers.
    """
    for per_year, per_month, months in _PACKINGS:
        years, rest = np.divmod(numbers, per_year)
        if not ((years >= _YEARS[0]) & (years <= _YEARS[1])).all():
            continue
        pack = partial(_packed, per_year=per_year, per_month=per_month, months=months)
        periods, days = np.divmod(rest, per_month)
        starts = (12 * (years - 1970) + months * (periods - 1)).astype(int).astype("datetime64[M]")
        into_month = (days - (per_month > 1)).astype(int).astype("timedelta64[D]")
        dates = (starts + into_month).astype("datetime64[us]")
        return (dates, pack) if (pack(dates) == numbers).all() else None
    return None


def _packed(dates: Array, *, per_year: int, per_month: int, months: int) -> Array:
    starts = dates.astype("datetime64[M]")
    years, month = np.divmod(starts.astype(int), 12)
    days = (dates.astype("datetime64[D]") - starts).astype(int) + 1 if per_month > 1 else 0
    return np.asarray((1970 + years) * per_year + (month // months + 1) * per_month + days, float)


def _counter(times: Array) -> _Steps:
    # Round steps, such as 20001, 20011, 20021, are likelier a count that only looks like dates.
    if (packed := packed_dates(times)) and (times[0] > 1e5 or _usual_step(times) == 1):
        dates, pack = packed
        ticks, words, seasons, after = _calendar(dates)
        return ticks, words, seasons, lambda steps: pack(after(steps))
    step = _usual_step(times)
    return (times - times[0]) / step, f"{step:g}", (), lambda steps: times[-1] + step * steps


def _calendar(times: Array) -> _Steps:
    ticks = (times - times[0]).astype(np.float64)
    step, days = _usual_step(ticks), times.astype("datetime64[D]")
    months = round(step / _MONTH)
    # Months vary in length, unlike four weeks, which would drift through them.
    is_even = months % 12 and np.mean(np.diff(np.unique(ticks)) == step) >= 0.9
    if months and abs(step - months * _MONTH) < 3 * _DAY and not is_even:
        return _months(times, months)
    if step == _DAY and ticks[-1] > 14 * _DAY and np.is_busday(days).all():

        def working_days(steps: Array) -> Array:
            return np.asarray(np.busday_offset(days[-1], steps) + (times[-1] - days[-1]))

        return np.busday_count(days[0], days).astype(float), "1 weekday", (5,), working_days
    cycles = [period / step for period in (_HOUR, _DAY, 7 * _DAY, 364 * _DAY)]
    seasons = tuple(int(cycle) for cycle in cycles if cycle > 1 and cycle.is_integer())
    unit = next((name for name, size in _UNITS.items() if step % size == 0), None)
    words = counted(int(step // _UNITS[unit]), unit) if unit else f"{step / 1e6:g} s"
    stride = np.timedelta64(int(step), "us")
    return ticks / step, words, seasons, lambda steps: times[-1] + stride * steps


def _months(times: Array, months: int) -> _Steps:
    starts, days = times.astype("datetime64[M]"), times.astype("datetime64[D]")
    day, month = np.timedelta64(1, "D"), np.timedelta64(1, "M")
    are_ends = ((days + day).astype("datetime64[M]") != starts).all()

    def after(steps: Array) -> Array:
        first = starts[-1] + months * steps * month
        ends = (first + month).astype("datetime64[D]") - day + (times[-1] - days[-1])
        return np.asarray(ends if are_ends else np.minimum(first + (times[-1] - starts[-1]), ends))

    seasons = (12 // months,) if months < 12 and 12 % months == 0 else ()
    words = counted(months, "month") if months % 12 else counted(months // 12, "year")
    return (starts - starts[0]).astype(float) / months, words, seasons, after
