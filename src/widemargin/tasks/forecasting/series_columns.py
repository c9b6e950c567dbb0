"""Which columns a forecast takes for its time and its target, where the caller names none."""

import re

import numpy as np

from widemargin.base.warning import warn
from widemargin.tables.cells.text import listed
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tasks.common.times import packing_of

_FEW_STEPS = 5  # sizes of step, in a column of numbers that passes for the time
_TIME_NAME = re.compile(
    r"(?i)(?<![a-z])(year|yr|quarter|month|week|day|date|hour|time|timestamp|period)(?![a-z])"
)


def likely_time(table: Table, target: str | None) -> Column | None:
    dates = [column for column in table.columns if column.kind == "date"]
    if len(dates) > 1:
        names = listed(column.name for column in dates)
        raise ValueError(f"{table.places.source} has dates in {names}. Choose one with --time.")
    if dates:
        return dates[0]
    first, *others = table.columns  # such as years, or a spreadsheet's count of days
    if first.kind != "number" or not others or (target is not None and table[str(target)] is first):
        return None
    has_more = any(column.kind == "number" for column in others)
    return first if has_more and _runs_like_time(first) else None


def _runs_like_time(column: Column) -> bool:
    """Whether it only rises or only falls, in even steps or by the calendar."""
    if column.kind != "number":
        return False
    steps = np.diff(column.values)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(np.unique(steps)) <= _FEW_STEPS or packing_of(column.values) is not None


def warn_of_unused_times(table: Table, target: Column) -> None:
    names = [
        column.name
        for column in table.columns
        if column is not target
        and not column.gaps.all()
        and (_TIME_NAME.search(column.name) or _runs_like_time(column))
    ]
    if names:
        warn(
            f"{table.places.source}: the rows are taken in their order, oldest first, though the "
            f"time may be in {listed(names)}. If so, name it with --time, or sort the rows."
        )


def target_column(table: Table, target: str | None, clock: Column | None) -> Column:
    if target is not None:
        if table[str(target)] is clock:
            raise ValueError("--target and --time name the same column.")
        return table[str(target)]
    for column in reversed(table.columns):
        if column.kind == "number" and column is not clock:
            return column
    raise ValueError(f"{table.places.source} has no column of numbers to forecast.")
