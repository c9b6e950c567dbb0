"""A table's time, as people write it: dates, labels or numbers, in one column or in several."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from widemargin.native.memory import Array
from widemargin.tables.cells import centuries
from widemargin.tables.cells.dates import read_dates, to_datetimes
from widemargin.tables.cells.text import listed, quoted
from widemargin.tables.parsing.columns import Column, ColumnType, Table

Names: TypeAlias = str | Sequence[str]  # of one column, or of several

_YEARS = 1700, 2200
# Dates as numbers: the place values of the year and the period, and the months in a period.
PACKINGS = ((10_000, 100, 1), (100, 1, 1), (10, 1, 3))
_PARTS = {
    part: re.compile(rf"(?i)((calendar|fiscal|iso)[\W_]*)?({names})([\W_]*(no|num|number|name))?")
    for part, names in {
        "year": "year|yr|jahr|ann[eé]e|a[ñn]o",
        "quarter": "quarter|qtr",
        "month": "month|mnth|mon|mo|monat|mois|mes",
        "week": "week|wk",
        "day": "day|tag|jour|d[ií]a",
        "hour": "hour|hr|stunde|heure|hora",
        "minute": "minute",
    }.items()
}
_MONTH_AND_NUMBER = re.compile(r"(?i)([a-z]{3,9})[-/. ']+(\d\d)|(\d\d?)[-/ ]([a-z]{3,9})")


def names_in(names: Names | None) -> tuple[str, ...]:
    if names is None:
        return ()
    return tuple(map(str, names)) if isinstance(names, list | tuple) else (str(names),)


def time_names(table: Table, time: Names) -> tuple[str, ...]:
    """The columns of the time: those named or, for a lone day or year, it and its finer parts."""
    columns = [table[name] for name in names_in(time)]
    if len(columns) == 1:
        first = columns[0]
        if _is_time_of_day(first) and len(days := _day_columns(table)) == 1:
            return days[0].name, first.name
        parts = _finer_parts(table, first)
        if parts and len(np.unique(first.values)) < len(first.values):
            columns += parts
        elif _part(first) and first.kind != "date":
            years = [each for each in table.columns if _are_years(each) and each is not first]
            if len(years) == 1 and first.name in (whole := time_names(table, years[0].name)):
                return whole
    return tuple(column.name for column in columns)


def time_column(table: Table, time: Names) -> Column:
    """A column of dates or numbers. One that is joined from several has the name of the first.

    Pass the `time_names` of a table, so that later tables are read from the same columns.
    """
    columns = [table[name] for name in names_in(time)]
    for column in columns:
        if column.gaps.all():
            raise ValueError(
                f"{table.places.source}: the time column {quoted(column.name)} is empty."
            )
    if len(columns) > 1:
        return _joined(table, columns)
    if (found := as_time(table, columns[0])) is None:
        row = int(np.argmin(columns[0].gaps))
        fault = "is not a date or a number, which --time needs. 2024-01-31 09:30 is one"
        raise table.places.error(row, columns[0].name, columns[0].cells()[row], fault)
    return found


def dated_names(table: Table) -> list[tuple[str, ...]]:
    """Each time that the table holds as dates or labels, or else as a year and its parts."""
    dates = _day_columns(table) or [
        column for column in table.columns if column.kind == "date" or _has_short_months(column)
    ]
    if dates:
        return [time_names(table, column.name) for column in dates]
    years = (time_names(table, each.name) for each in table.columns if _are_years(each))
    return [names for names in years if len(names) > 1]


def as_time(table: Table, column: Column) -> Column | None:
    if column.kind == "number":
        return _year_dot_period(table, column)
    if column.kind == "date":
        return column
    return _short_months(table, column) if _has_short_months(column) else None


def _dates(column: Column, values: Array) -> Column:
    return Column(ColumnType(column.name, "date"), values.astype("M8[us]"))


def _part(column: Column) -> str | None:
    return next((part for part, name in _PARTS.items() if name.fullmatch(column.name)), None)


def _are_years(column: Column) -> bool:
    if column.kind != "number" or _part(column) != "year":
        return False
    years = column.values[~column.gaps]
    return bool(((years >= _YEARS[0]) & (years <= _YEARS[1]) & (years % 1 == 0)).all())


def _is_time_of_day(column: Column) -> bool:
    """A bare time is read as one on 1 January 1970, or as a length of time."""
    known = column.values[~column.gaps]
    if column.type.is_duration:
        return bool("time" in column.name.lower() and ((known >= 0) & (known <= 86_400)).all())
    if column.kind != "date":
        return False
    return bool(((known >= np.datetime64(0, "D")) & (known <= np.datetime64(1, "D"))).all())


def _day_columns(table: Table) -> list[Column]:
    return [each for each in table.columns if each.kind == "date" and not _is_time_of_day(each)]


def _finer_parts(table: Table, column: Column) -> list[Column]:
    parts = {_part(each): each for each in table.columns if each is not column}
    clock = [each for each in table.columns if _is_time_of_day(each) and each is not column][:1]
    if not clock and "hour" in parts:
        clock = [parts[part] for part in ("hour", "minute") if part in parts]
    if column.kind == "date":
        local = local_times(column)[~column.gaps]
        return clock if (local == local.astype("M8[D]")).all() else []
    if not _are_years(column):
        return []
    if "month" in parts and "day" in parts and parts["day"].kind == "number":
        return [parts["month"], parts["day"], *clock]
    return [parts[part] for part in ("week", "month", "quarter") if part in parts][:1]


def _joined(table: Table, columns: list[Column]) -> Column:
    clock = [c for c in columns if _is_time_of_day(c) or _part(c) in ("hour", "minute")]
    rest = [column for column in columns if not any(column is each for each in clock)]
    parts = {_part(column): column for column in rest}
    if len(rest) == 1 and rest[0].kind == "date":
        day = rest[0]
    elif len(parts) == len(rest) > 1 and "year" in parts and None not in parts:
        day = _dates(columns[0], _from_parts(table, parts))
    else:
        raise ValueError(
            f"{table.places.source}: {listed(c.name for c in columns)} do not make a time. --time "
            "takes a date and a time of day, or columns named year, quarter, month, week or day."
        )
    values = day.values
    for column in clock:
        if column.kind == "date":
            seconds = (column.values - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        elif column.type.is_duration:
            seconds = column.values
        else:
            size, most = (60, 59) if _part(column) == "minute" else (3600, 24)
            seconds = size * _counts(table, column, 0, most)
        values = values + np.round(seconds * 1e6).astype("m8[us]")
    return replace(day, type=replace(day.type, name=columns[0].name), values=values)


def _from_parts(table: Table, parts: dict[str | None, Column]) -> Array:
    def part(name: str, most: int) -> Array:
        return _counts(table, parts[name], 1, most) - 1 if name in parts else np.zeros(len(table))

    months = 12 * (_counts(table, parts["year"], *_YEARS) - 1970)
    if "week" in parts:  # the first ISO week is that of 4 January
        fourth = months.astype("M8[M]").astype("M8[D]") + np.timedelta64(3, "D")
        monday = np.busday_offset(fourth, 0, "backward", "Mon")
        return np.asarray(monday + (7 * part("week", 53)).astype("m8[D]"))
    months += part("month", 12) if "month" in parts else 3 * part("quarter", 4)
    return np.asarray(months.astype("M8[M]") + part("day", 31).astype("m8[D]"))


def _counts(table: Table, column: Column, least: int, most: int) -> Array:
    """The numbers of a part of a date, which may be written as March, Q1 or W05."""
    values = column.values
    if column.texts is not None:
        values = np.array([*map(_count_in, column.levels), np.nan])[values]
    is_sound = column.kind != "date" and (values >= least) & (values <= most)
    for row in np.flatnonzero(~(is_sound | column.gaps))[:1].tolist():
        fault = f"is no {_part(column)} from {least} to {most}"
        raise table.places.error(row, column.name, column.cells()[row], fault)
    return values


def _count_in(text: str) -> float:
    if found := re.fullmatch(r"(?i)[a-z]*\W*(\d+)", text):
        return float(found[1])
    try:
        return dt.datetime.strptime(text[:3], "%b").month
    except ValueError:
        return np.nan


def _has_short_months(column: Column) -> bool:
    found = (_MONTH_AND_NUMBER.fullmatch(level) for level in column.levels)
    return bool(column.levels) and all(
        each and not np.isnan(_count_in(each[1] or each[4])) for each in found
    )


def _short_months(table: Table, column: Column) -> Column:
    """Jan-12 is a month of 2012, unless Jan-13 comes next: then it may be a day without a year."""
    found = [_MONTH_AND_NUMBER.fullmatch(level) for level in column.levels]
    texts = [f"1 {each[1] or each[4]} {int(each[2] or each[3]):02}" for each in found if each]
    times = to_datetimes(read_dates(pa.array(texts)).usual)
    months = times.astype("M8[M]").astype(int)
    if len(months) > 2 and np.mean(np.diff(months) % 12 == 0) > 0.5:
        row = int(np.argmin(column.gaps))
        fault = "may be a day without its year. Write the year in full, as in 2024-01-31"
        raise table.places.error(row, column.name, column.cells()[row], fault)
    is_short = np.ones(len(times), bool)
    last_year = centuries.last_year_for(column.name, times, is_short)
    times = centuries.in_century(column.name, times, is_short, last_year)
    return _dates(column, np.append(times, np.datetime64("NaT", "us"))[column.values])


def _year_dot_period(table: Table, column: Column) -> Column:
    """2012.01 to 2012.12 are months, and 2012.1 to 2012.4 quarters. Other numbers stay numbers."""
    years, rest = np.divmod(np.round(column.values * 100, 6), 100)
    known, periods = years[~column.gaps], set(rest[~column.gaps].tolist())
    if known.min() < _YEARS[0] or known.max() > _YEARS[1] or known.min() == known.max():
        return column
    if periods <= set(range(1, 13)):
        return _dates(column, (12 * (years - 1970) + rest - 1).astype("M8[M]"))
    if periods == {10, 20, 30, 40}:
        return _dates(column, (12 * (years - 1970) + 3 * (rest / 10 - 1)).astype("M8[M]"))
    if {11, 12} <= periods <= {11, 12, *range(10, 100, 10)}:
        row = int(np.argmax(rest == 10))
        fault = "could be the month of January or of October. Write months as 2024-01"
        raise table.places.error(row, column.name, column.values[row], fault)
    return column


def packing_of(numbers: Array) -> int | None:
    """Which of the `PACKINGS` spells all these numbers, as in 20240131, 202401 or 20241."""
    for packing, (per_year, _, _) in enumerate(PACKINGS):
        years = numbers // per_year
        if ((years >= _YEARS[0]) & (years <= _YEARS[1])).all():
            is_spelt = (packed(unpacked(numbers, packing), packing) == numbers).all()
            return packing if is_spelt else None
    return None


def unpacked(numbers: Array, packing: int) -> Array:
    per_year, per_month, months = PACKINGS[packing]
    years, rest = np.divmod(numbers, per_year)
    periods, days = np.divmod(rest, per_month)
    starts = (12 * (years - 1970) + months * (periods - 1)).astype("M8[M]")
    return np.asarray(starts + (days - (per_month > 1)).astype("m8[D]"), "M8[us]")


def packed(dates: Array, packing: int) -> Array:
    per_year, per_month, months = PACKINGS[packing]
    starts = dates.astype("M8[M]")
    years, month = np.divmod(starts.astype(int), 12)
    days = (dates.astype("M8[D]") - starts).astype(int) + 1 if per_month > 1 else 0
    return np.asarray((1970 + years) * per_year + (month // months + 1) * per_month + days, float)


def local_times(column: Column) -> Array:
    """What the clock on the wall showed. A column's own values are in UTC if it has a zone."""
    return column.values if column.zone is None else column.values + column.zone.offsets


def given_times(column: Column) -> Array:
    """The times for a result: as they are or, outside UTC, as `datetime`s in the column's zone."""
    return column.values if column.zone is None else column.zone.aware(column.values)
