"""Which columns a forecast takes for its time, target and series, where the caller names none."""

import re
from collections.abc import Collection

import numpy as np

from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.text import listed
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tables.parsing.kinds import PERSONAL
from widemargin.tasks.common.series import SeriesKeys, columns_that_split
from widemargin.tasks.common.times import dated_names, packing_of, time_column

_FEW_STEPS = 5  # sizes of step, in a column of numbers that passes for the time
_TIME_NAME = re.compile(
    r"(?i)(?<![a-z])(year|yr|quarter|month|week|day|date|hour|time|timestamp|period)(?![a-z])"
)


def likely_time(table: Table, target: str | None, series: SeriesKeys) -> tuple[str, ...]:
    """No names stand for the order of the rows."""
    dates = [names for names in dated_names(table) if not {target, *series.names} & set(names)]
    if len(dates) > 1:
        names = listed(names[0] for names in dates)
        raise ValueError(f"{table.places.source} has dates in {names}. Choose one with --time.")
    if dates:
        return dates[0]
    columns = [column for column in table.columns if column.name not in series.names]
    numbers = [column for column in columns if column.kind == "number"]
    if len(numbers) < 2 or numbers[0].name == target:
        return ()
    first = numbers[0]  # such as years, or a spreadsheet's count of days
    if first is columns[0] and _runs_like_time(first, series.codes):
        return (first.name,)
    if _TIME_NAME.search(first.name) and not first.gaps.any():  # such as years, for each country
        split = columns_that_split(table, first, [target or numbers[-1].name], series)
        codes = SeriesKeys.of(table, (*series.names, *split)).codes
        if split and _runs_like_time(first, codes):
            return (first.name,)
    return ()


def _runs_like_time(column: Column, series: Array) -> bool:
    """Whether in each series it only rises or only falls, in even steps or by the calendar."""
    if column.kind != "number":
        return False
    order = np.argsort(series, kind="stable")
    steps = np.diff(column.values[order])[np.diff(series[order]) == 0]
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(np.unique(steps.round(6))) <= _FEW_STEPS or packing_of(column.values) is not None


def warn_of_unused_times(table: Table, target: str, series: SeriesKeys) -> None:
    names = [
        column.name
        for column in table.columns
        if column.name not in (target, *series.names)
        and not column.gaps.all()
        and (_TIME_NAME.search(column.name) or _runs_like_time(column, series.codes))
    ]
    if names:
        warn(
            f"{table.places.source}: the rows are taken in their order, oldest first, though the "
            f"time may be in {listed(names)}. If so, name it with --time, or sort the rows."
        )


def last_numbers(table: Table, taken: Collection[str]) -> str:
    for column in reversed(table.columns):
        if column.kind == "number" and column.name not in taken:
            return column.name
    raise ValueError(f"{table.places.source} has no column of numbers to forecast.")


def series_names(
    table: Table, time: tuple[str, ...], target: str, series: SeriesKeys
) -> tuple[str, ...]:
    """Those of `series`, and any more that tell apart the rows of one time."""
    if not time:
        return series.names
    clock, source = time_column(table, time), table.places.source
    if more := columns_that_split(table, clock, (*time, target), series):
        warn(
            f"{source}: times repeat, once for each {listed(more)}, so each is forecast as a "
            "series of its own. Say so with --series."
        )
    elif hidden := [column.name for column in table.columns if column.type.left_out == PERSONAL]:
        times = np.unique(clock.values, return_inverse=True)[1]
        if len(np.unique(times * len(series) + series.codes)) < 0.9 * (~clock.gaps).sum():
            raise ValueError(
                f"{source}: times repeat, perhaps once for each {listed(hidden)}. Name it with "
                "--series, or leave it out with --ignore to average the rows of each time."
            )
    return (*series.names, *more)
